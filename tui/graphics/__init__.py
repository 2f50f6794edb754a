"""Images in a terminal: capability detection, three renderers, and the frame-diffing canvas.

Nothing here imports Textual, so the terminal can be queried while Textual is being imported.
"""
