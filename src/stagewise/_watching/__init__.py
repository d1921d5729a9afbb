"""Watch training that stagewise does not do itself: live, or from its checkpoints."""
