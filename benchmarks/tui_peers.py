"""The apps that the TUI is measured beside: `tui_peers.py empty`, or `RENDERER IMAGE...`."""

import sys

from textual.app import App, ComposeResult
from textual.widgets import Static

PAGE_SIZE = 21


class EmptyApp(App[None]):
    def compose(self) -> ComposeResult:
        yield Static("ready")


def create_gallery_app(renderer: str, files: list[str]) -> App[None]:
    """textual-image, with 21 images in tiles of our size. `]` shows the next 21."""
    from textual.containers import Container
    from textual_image import widget

    widget_classes = {
        "kitty": widget.TGPImage,
        "sixel": widget.SixelImage,
        "blocks": widget.HalfcellImage,
    }

    class GalleryApp(App[None]):
        CSS = """
        Screen { layout: grid; grid-size: 7 3; grid-columns: 22; grid-rows: 12; }
        Container { width: 20; height: 10; }
        .image { width: auto; height: auto; }
        """

        def compose(self) -> ComposeResult:
            for file in files[:PAGE_SIZE]:
                yield Container(widget_classes[renderer](file, classes="image"))

        def key_right_square_bracket(self) -> None:
            for image, file in zip(self.query(".image"), files[PAGE_SIZE:], strict=True):
                image.image = file

    return GalleryApp()


if __name__ == "__main__":
    (EmptyApp() if sys.argv[1] == "empty" else create_gallery_app(sys.argv[1], sys.argv[2:])).run()
