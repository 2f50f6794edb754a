"""Annotation files whose boxes become items: COCO and YOLO."""
