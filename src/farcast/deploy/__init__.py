"""Running a model somewhere else: as one ONNX file, or behind HTTP."""
