"""What each page says, as sections of blocks. A section with no blocks is left out."""
