"""Export formats: label tables, arrays, image trees and ONNX classifiers."""
