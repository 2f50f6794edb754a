"""The errors that a user can cause."""

DAMAGE_REMEDY = "Run `birchlog doctor` on the project."


class BirchlogError(Exception):
    """The base class of user errors. The message names the cause and any remedy."""


class DamageError(BirchlogError):
    """Stored data does not match its checksum, or is missing."""


class ReplayError(BirchlogError):
    """Replay computed a result that differs from the one in the log."""


def create_damage_error(cause: str) -> DamageError:
    """Return the error for damaged data: `cause`, followed by the remedy."""
    return DamageError(f"{cause}. {DAMAGE_REMEDY}")
