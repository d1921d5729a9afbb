"""The protein experiment: its data, model, run, analysis and page."""
