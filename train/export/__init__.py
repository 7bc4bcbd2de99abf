"""A trained model as one ONNX file."""
