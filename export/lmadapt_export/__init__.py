"""Writing a trained model as ONNX graphs: see `lmadapt_export.exporting.export`."""
