"""Splitters by name."""

from recsys.splitting.base import Splitter
from recsys.splitting.cold_start import ColdItemSplitter, ColdUserSplitter
from recsys.splitting.kfold import KFoldSplitter
from recsys.splitting.leave_last_out import LeaveLastOutSplitter
from recsys.splitting.temporal import TemporalSplitter

SPLITTERS: dict[str, type[Splitter]] = {
    "kfold": KFoldSplitter,
    "temporal": TemporalSplitter,
    "leave-last-out": LeaveLastOutSplitter,
    "cold-users": ColdUserSplitter,
    "cold-items": ColdItemSplitter,
}
