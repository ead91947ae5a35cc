"""The pretrained network in the box. `pretraining/`, outside the package, makes its weights."""
