"""From floating-point features to the quantized points that the engine stores."""
