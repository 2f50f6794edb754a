"""The table of actions, from which the bindings, footer, help and command palette are built."""

from collections.abc import Mapping
from typing import NamedTuple

from textual.binding import Binding, BindingType

from .textual_adapter import normalize_key


class Action(NamedTuple):
    keys: str  # The default keys, separated by spaces.
    command: str  # Textual's action string: "undo" calls the screen's `action_undo`.
    label: str  # For the footer.
    help: str
    writes: bool = False  # Such an action is disabled while a past position is shown.


# The ids are public: users name them in keys.toml.
ACTIONS = {
    "left": Action("left h", "move_cursor(-1, 0)", "left", "Cursor left"),
    "down": Action("down j", "move_cursor(0, 1)", "down", "Cursor down"),
    "up": Action("up k", "move_cursor(0, -1)", "up", "Cursor up"),
    "right": Action("right l", "move_cursor(1, 0)", "right", "Cursor right"),
    "first": Action("home g", "go_to_first", "first", "To the first"),
    "last": Action("end G", "go_to_last", "last", "To the last"),
    "confirm": Action(
        "enter", "confirm_page", "confirm the rest", "Accept the unmarked; go on", True
    ),
    "accept": Action("a", "accept_items", "accept", "Accept: it belongs here", True),
    "reject": Action("x", "reject_items", "reject", "Reject: it belongs elsewhere", True),
    "class_keys": Action(
        ", ; i o w t b B E I N O P R V W Z H J L Q X",
        "move_to_class",
        "class",
        "Move to that key's class",
        True,
    ),
    "move": Action("m", "move_items", "move", "Move to another cluster", True),
    "repeat": Action(".", "repeat_move", "move again", "Move it like the last one", True),
    "skip": Action("s", "skip_items", "skip", "Skip: I can't tell", True),
    "take": Action("y", "take_suggestion", "take suggestion", "Take the tile's suggestion", True),
    "take_page": Action("Y", "take_page", "take all", "Take the page's suggestions", True),
    "keep_page": Action("K", "keep_page", "keep all", "Keep the page as it is", True),
    "remove": Action("D delete", "remove_items", "remove", "Remove from the project", True),
    "select": Action("space", "select_tile", "select", "Select several to mark"),
    "select_group": Action("A", "select_cluster", "select cluster", "Select the cluster's tiles"),
    "select_all": Action("*", "select_all", "select all", "Select all that match", True),
    "filter": Action("F", "edit_filter", "filter", "Filter the items"),
    "next": Action("] pagedown", "show_next_page", "next", "Next page, marking nothing"),
    "previous": Action("[ pageup", "show_previous_page", "previous", "Previous page"),
    "name": Action("n", "name_cluster", "name", "Name the cluster", True),
    "new": Action("N", "create_cluster", "new", "Make an empty cluster", True),
    "classes": Action("C", "declare_classes", "classes", "Declare classes by name", True),
    "merge": Action("M", "merge_cluster", "merge", "Merge it into another", True),
    "split": Action("S", "split_cluster", "split", "Split the cluster in two", True),
    "same": Action("a y", "answer_same", "same", "The two belong together", True),
    "different": Action("x n", "answer_different", "different", "The two belong apart", True),
    "open": Action("enter", "open_cluster", "open", "Open the cluster"),
    "cluster": Action("c", "open_item_cluster", "cluster", "Open this item's cluster"),
    "similar": Action("f", "find_similar", "more like this", "Find more like this one"),
    "search_text": Action("/", "search_text", "search", "Search the items by words"),
    "view": Action("v", "cycle_view", "view", "Next view of this screen"),
    "search": Action("/", "search_clusters", "search", "Search the clusters"),
    "sort": Action("o", "cycle_order", "order", "Order the list another way"),
    "plane": Action("v", "cycle_plane", "plane", "Other clusters in the plane"),
    "draw": Action("d", "draw_sample", "draw a sample", "Draw a new random sample", True),
    "draw_size": Action("#", "choose_sample_size", "choose its size", "Draw one of any size", True),
    "improve": Action(
        "enter", "improve_class", "label more of it", "Label more of that class", True
    ),
    "zoom_in": Action("+ =", "change_zoom(1)", "zoom in", "Zoom in on the cursor"),
    "zoom_out": Action("-", "change_zoom(-1)", "zoom out", "Zoom out"),
    "whole_map": Action("home g", "show_whole_map", "whole map", "Show the whole map"),
    "region": Action("space", "toggle_region", "region", "Start a region, or drop it"),
    "open_region": Action("enter", "open_region", "open", "Open these items as a page"),
    "play": Action("space", "toggle_playback", "play", "Play or pause"),
    "visit": Action("enter", "open_step", "look around", "Look at the project back then"),
    "zoom": Action("z", "toggle_zoom", "zoom", "Zoom in or out"),
    "larger": Action("+ =", "resize_tiles(1)", "larger", "Larger tiles"),
    "smaller": Action("-", "resize_tiles(-1)", "smaller", "Smaller tiles"),
    "undo": Action("u", "undo", "undo", "Undo your last action", True),
    "redo": Action("U ctrl+r", "redo", "redo", "Redo", True),
    "recluster": Action("r", "start_round", "re-cluster", "Run a round now", True),
    "export": Action("e", "export_labels", "export", "Export the labels"),
    "label": Action("1", "app.show_tab('label')", "Label", "Suggestions to confirm"),
    "clusters": Action("2", "app.show_tab('clusters')", "Clusters", "All clusters and their plane"),
    "progress": Action("3", "app.show_tab('progress')", "Progress", "Progress: can I stop?"),
    "audit": Action("4", "app.show_tab('audit')", "Audit", "Audit a random sample"),
    "doubts": Action("5", "app.show_tab('doubts')", "Recheck", "Wrong labels, duplicates, more"),
    "questions": Action("6", "app.show_tab('questions')", "Pairs", "Questions about seed pairs"),
    "history": Action("7", "app.show_tab('history')", "History", "Step through the rounds"),
    "map": Action("8", "app.show_tab('map')", "Map", "A map of all items"),
    "next_tab": Action("tab", "app.cycle_tab(1)", "next tab", "Next tab"),
    "previous_tab": Action("shift+tab", "app.cycle_tab(-1)", "previous tab", "Previous tab"),
    "pictures": Action("p", "app.cycle_renderer", "images", "Draw images another way"),
    "theme": Action("T", "app.change_theme", "theme", "Choose a theme"),
    "redraw": Action("ctrl+l", "app.redraw", "redraw", "Redraw the screen"),
    "suspend": Action("ctrl+z", "app.suspend_process", "suspend", "Suspend to the shell"),
    "palette": Action(": ctrl+p", "app.open_palette", "commands", "Find any command"),
    "back": Action("escape", "go_back", "back", "Back"),
    "help": Action("? f1", "show_help", "help", "Help"),
    "quit": Action("q ctrl+c ctrl+q", "app.quit", "quit", "Quit; every mark is saved"),
}
ACTION_IDS_BY_COMMAND = {action.command: action_id for action_id, action in ACTIONS.items()}
ARROW_ACTIONS = ("left", "down", "up", "right")
CURSOR_ACTIONS = (*ARROW_ACTIONS, "first", "last")
TABS = ("label", "clusters", "progress", "audit", "doubts", "questions", "history", "map")
GLOBAL_ACTIONS = (
    *("undo", "redo", "recluster", "export", *TABS, "next_tab", "previous_tab"),
    *("pictures", "theme", "redraw", "suspend", "palette", "back", "help", "quit"),
)
KEY_DELIMITER = "\u2063"  # An invisible character that encloses a key's name in a text.
KEY_SYMBOLS = {
    "left": "←",
    "down": "↓",
    "up": "↑",
    "right": "→",
    "escape": "esc",
    "shift+tab": "⇧tab",
}


def create_bindings(*action_ids: str, command: str | None = None) -> list[BindingType]:
    """Return the bindings of `action_ids`, which run `command` if it is given.

    Textual finishes a priority binding's action before it reads the next key, so keys that are
    typed ahead reach the screen that slowly typed ones would.
    """
    bindings: list[BindingType] = []
    for action_id in action_ids:
        action = ACTIONS[action_id]
        keys = ",".join(map(normalize_key, action.keys.split()))
        bindings.append(Binding(keys, command or action.command, id=action_id, priority=True))
    return bindings


class Keymap:
    """The keys of each action. A key in `overrides` is removed from its default actions."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        used_keys = {key for keys in overrides.values() for key in keys.split()}
        self.keys = {
            action_id: [key for key in action.keys.split() if key not in used_keys]
            for action_id, action in ACTIONS.items()
        } | {action_id: keys.split() for action_id, keys in overrides.items()}
        self._placeholders = {
            action_id: KEY_DELIMITER + self.format_keys(action_id) + KEY_DELIMITER
            for action_id in ACTIONS
        }

    def to_textual(self) -> dict[str, str]:
        """Return the changed actions for `App.set_keymap`, which ignores an empty list of keys."""
        return {
            action_id: ",".join(map(normalize_key, keys)) or f"unbound_{action_id}"
            for action_id, keys in self.keys.items()
            if keys != ACTIONS[action_id].keys.split()
        }

    def format_keys(self, action_id: str, max_count: int = 1) -> str:
        """Return the first `max_count` keys of an action, for display."""
        return " ".join(KEY_SYMBOLS.get(key, key) for key in self.keys[action_id][:max_count])

    def format_template(self, template: str) -> str:
        """Return `template` with each `{action_id}` replaced by that action's delimited key."""
        return template.format_map(self._placeholders)


def escape_template(text: str) -> str:
    """Return a user's `text` in a form that `Keymap.format_template` leaves unchanged."""
    return text.replace("{", "{{").replace("}", "}}")
