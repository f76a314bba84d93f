"""A user's Luigi tasks around the commands."""

import shutil
from pathlib import Path

import luigi

import workflows


class FileTask(luigi.Task):
    def output(self):
        return luigi.LocalTarget(f"{self.task_id}.txt")

    def read_output(self):
        return Path(self.output().path).read_text()

    def write_output(self, text):
        Path(self.output().path).write_text(text)


class Batch(FileTask):
    """Has the class name of an internal task."""

    priority = -100  # runs after the commands

    def run(self):
        self.write_output("mine")


class FailingTask(FileTask):
    priority = 100

    def run(self):
        raise KeyError("from the user's task")


class RequireCompare(FileTask):
    options = luigi.DictParameter(default={})

    def requires(self):
        return workflows.Compare(**{"dataset": "demo", "folds": 1, "models": ["bias", "item-mean"], **self.options})

    def run(self):
        self.write_output(Path(self.input()["results.csv"].path).read_text())


class CheckCompareLate(luigi.WrapperTask):
    """Calls the command's `complete` after Luigi has scheduled it for another task."""

    options = luigi.DictParameter()

    def requires(self):
        return [RequireCompare(self.options).requires(), RequireWrapper(self.options)]


class RequireWrapper(FileTask):
    options = luigi.DictParameter()

    def requires(self):
        return CompareWrapper(self.options)

    def run(self):
        self.write_output("")


class CompareWrapper(luigi.WrapperTask):
    options = luigi.DictParameter()

    def requires(self):
        return RequireCompare(self.options).requires()


class YieldTrain(FileTask):
    def run(self):
        model_files = yield workflows.Train(dataset="demo", model="bias")
        model_directory = Path(model_files["model.json"].path).parent
        lists = yield workflows.Recommend(model_dir=model_directory, user=[7, 8], top=2)
        self.write_output(Path(lists["recommendations.csv"].path).read_text())


class ExportRatings(luigi.Task):
    name = luigi.Parameter()

    def output(self):
        return luigi.LocalTarget(f"exported-{self.name}")

    def run(self):
        shutil.copy(self.name, self.output().path)


class YieldCompare(FileTask):
    name = luigi.Parameter()

    def requires(self):
        return ExportRatings(self.name)

    def run(self):
        files = yield workflows.Compare(dataset=self.input(), folds=1, models=["global-mean"])
        self.write_output(Path(files["results.csv"].path).read_text())


class CompareExport(workflows.Compare):
    def requires(self):
        return ExportRatings(self.dataset.removeprefix("exported-"))
