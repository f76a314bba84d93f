"""Every table and figure of both papers, as one page."""

import textwrap

from pydantic import Field

from recsys.datasets.source import DataSource
from recsys.evaluation.settings import ScoringSettings
from recsys.settings import Settings
from recsys.splitting.settings import SplitSettings
from recsys.utils.files import write_text
from workflows.commands.base.command import TaskGenerator
from workflows.commands.base.data_command import DataCommand
from workflows.papers.experiments import Experiments
from workflows.papers.stages import RenderReport, ReportSpec
from workflows.parameters import add_options
from workflows.tasks.batch import get_failure, raise_failures
from workflows.tasks.evaluation import Evaluation
from workflows.tasks.specs import ModelSpec
from workflows.tracking.runs import Run

_FILE_NAME = "report.html"


class ReportOptions(Settings):
    out: str = Field("report", min_length=1, description=f"The directory to write {_FILE_NAME} into.")


@add_options(DataSource, SplitSettings, ReportOptions)
class ReproducePapers(DataCommand):
    """Repeat both papers' experiments, and write one page with each claim beside the measurement."""

    def list_output_names(self) -> list[str]:
        return [_FILE_NAME]

    def get_models(self) -> list[ModelSpec]:
        return ModelSpec.parse_spec_list(["ghrs", "fcnhsmra", "hybrid"])

    def execute(self) -> TaskGenerator[None]:
        self.get_settings(ReportOptions)
        spec = yield from self.prepare_folds(ScoringSettings(ranking=False))
        experiments = Experiments(spec)
        yield from self._run_group("GHRS as written", experiments.base_evaluations)
        raise_failures(experiments.base_evaluations, self.workspace, "evaluation")
        groups = experiments.group_evaluations()
        for number, (title, evaluations) in enumerate(groups.items(), 1):
            yield from self._run_group(f"Part {number} of {len(groups)}: {title}", evaluations)

        failures = tuple(
            (experiments.format_label(evaluation), self.format_message(cause))
            for evaluation in experiments.list_evaluations()
            if (cause := get_failure(evaluation, self.workspace))
        )
        yield (page := RenderReport(report_spec=ReportSpec(spec=spec, failures=failures)))
        metadata = page.read_metadata()
        paragraphs = [*metadata["verdict"], *(f"Left out: {line}" for line in metadata["left_out"])]
        run = Run(
            page.key,
            f"both papers on {spec.dataset}",
            spec.get_params(),
            metadata["metrics"],
            files=lambda directory: write_text(directory / _FILE_NAME, page.read_html()),
        )
        text = [f"Both papers on {spec.title}", *(textwrap.fill(paragraph, 100) for paragraph in paragraphs)]
        self.report("\n\n".join([*text, f"Report: {self.output()[_FILE_NAME].path}"]), run)

    def _run_group(self, title: str, evaluations: list[Evaluation]) -> TaskGenerator[None]:
        if not all(map(Evaluation.is_complete, evaluations)):
            self.log_once(title, title)
            yield from self.run_evaluations(evaluations)
