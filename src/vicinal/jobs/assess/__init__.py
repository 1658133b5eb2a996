"""Assess any class map against reference data, or draw the sample to assess it with."""

from vicinal.jobs.assess.job import assess_map
from vicinal.jobs.assess.result import Assessment
from vicinal.jobs.assess.sample import draw_sample

__all__ = ["Assessment", "assess_map", "draw_sample"]
