"""Follow facts through merging and quantising, and find the step that lost each one."""
