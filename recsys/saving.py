"""A fitted model as a folder: `model.json`, and the one `.npz` file that it names."""

import json
from dataclasses import asdict
from pathlib import Path
from uuid import uuid4
from zipfile import BadZipFile

from filelock import FileLock

from recsys import __version__
from recsys.data.dataset import Dataset
from recsys.errors import UserError
from recsys.files import read_arrays, read_facts, write_bundle, write_text
from recsys.model import Diagnostics, Model
from recsys.registry import model_class, model_name

FORMAT_VERSION = 1
MANIFEST = "model.json"
_LEARNED = "learned/"
_ARRAY_FILES = f"arrays-{'[0-9a-f]' * 8}.npz*"


def save_model(model: Model, folder: Path) -> None:
    """Replacing the manifest is the one step that switches from an older model in the folder to this one."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. A model is saved as a folder, so choose another name.")
    facts, arrays = model.data.to_bundle()
    arrays |= {_LEARNED + name: array for name, array in model.learned_arrays().items()}
    data_file = folder / f"arrays-{uuid4().hex[:8]}.npz"
    manifest = {
        "format_version": FORMAT_VERSION,
        "written_by": f"ghrs-recsys {__version__}",
        "model": model_name(type(model)),
        "settings": model.settings.model_dump(mode="json"),
        "seed": model.seed,
        "dataset": model.data.name,
        "arrays": data_file.name,
    }
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if (folder / MANIFEST).exists() and not any(folder.glob(_ARRAY_FILES)):
            raise UserError(f"{folder / MANIFEST} is not part of a saved model. Remove it, or save elsewhere.")
        write_bundle(data_file, {"data": facts, "diagnostics": asdict(model.diagnostics)}, arrays)
        write_text(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")
        for old in set(folder.glob(_ARRAY_FILES)) - {data_file}:
            old.unlink()


def load_model(folder: str | Path) -> Model:
    folder = Path(folder).expanduser()
    if not (folder / MANIFEST).is_file():
        raise UserError(f"{folder} holds no {MANIFEST}. Name a folder written by Train or by Model.save.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The model in {folder} has format {manifest['format_version']}, from a newer release; "
                f"this one reads up to format {FORMAT_VERSION}. Upgrade ghrs-recsys."
            )
        data_file = folder / Path(manifest["arrays"]).name
        facts, arrays = read_facts(data_file), read_arrays(data_file)
        model = model_class(manifest["model"])(seed=manifest["seed"], **manifest["settings"])
        model.data = Dataset.from_bundle(facts["data"], arrays)
        model.diagnostics = Diagnostics(**facts["diagnostics"])
        learned = {name.removeprefix(_LEARNED): arrays[name] for name in arrays if name.startswith(_LEARNED)}
        model.restore(learned)
    except UserError:
        raise
    except (OSError, EOFError, BadZipFile, ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise UserError(
            f"The model in {folder} is damaged or unreadable ({type(error).__name__}: {error}). "
            "Copy the whole folder again, or train it again."
        ) from None
    return model
