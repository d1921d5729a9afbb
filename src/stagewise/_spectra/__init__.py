"""The singular components of a model's weights: their values, what they hold, and edits that keep some."""
