"""Create and check the folds that `SplitSettings` describe."""

from recsys.data.dataset import Dataset
from recsys.errors import UserError
from recsys.splitting.base import Fold, Mask
from recsys.splitting.settings import SplitSettings


def count_folds(data: Dataset, settings: SplitSettings) -> int:
    if data.has_test_file:
        if settings.split != "kfold" or settings.folds not in (None, 1):
            raise UserError("`test` defines one fixed fold. Omit `split` and `folds`, or omit `test`.")
        return 1
    return settings.folds or settings.create_splitter().get_default_fold_count(data)


def make_fold(data: Dataset, settings: SplitSettings, fold_index: int) -> Fold:
    """Return the fold with the zero-based `fold_index`."""
    fold = settings.create_splitter().split(data, fold_index, count_folds(data, settings))
    _check_not_empty(fold, f"Fold {fold_index + 1} of the {settings.split} split", "`folds` or `test_share`")
    return fold


def make_validation_fold(data: Dataset, train: Mask, settings: SplitSettings, share: float) -> Fold:
    """Split the rows of the mask `train` into training and validation rows, by the rule of the test split."""
    fold = Fold(train.copy(), train.copy())
    try:
        fold.train[train], fold.test[train] = settings.create_splitter().split_validation(data.subset(train), share)
    except UserError as error:
        raise UserError(f"In the training rows, {error}".replace("`test_share", "`validation_share")) from None
    _check_not_empty(fold, "The validation split", "`validation_share`")
    return fold


def _check_not_empty(fold: Fold, description: str, options: str) -> None:
    for role, mask in zip(("training", "test"), fold, strict=True):
        if not mask.any():
            raise UserError(f"{description} has no {role} ratings. Use more data, or change {options}.")
