"""Results as JSON and as one offline HTML page."""
