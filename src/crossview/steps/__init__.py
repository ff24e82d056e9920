"""What a model is made of: steps that apply, store and export themselves."""
