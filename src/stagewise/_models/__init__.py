"""Load, place and describe a model. Nothing here scores one."""
