"""Part of format 1: the entry point stored in its logged MLflow models imports this name from here."""

from recsys.models.base import Model

__all__ = ["Model"]
