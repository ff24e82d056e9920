"""From images and labels to a model: recipes, presets, fitting and cross-validation."""
