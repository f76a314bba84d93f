"""Render the sections as one self-contained HTML file."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from recsys.datasets.source import DEMO
from workflows.papers import fcnhsmra, ghrs_results, ghrs_steps, summary
from workflows.papers.content import Image, Table
from workflows.papers.experiments import PEERS, Experiments
from workflows.reporting import claims
from workflows.tasks.code_version import get_code_version
from workflows.tasks.data import SplitFolds

Failures = Sequence[tuple[str, str]]


def render_page(experiments: Experiments, layout: Mapping[str, np.ndarray], failures: Failures) -> str:
    environment = Environment(
        loader=PackageLoader("workflows.papers", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["image"] = lambda block: isinstance(block, Image)
    spec = experiments.spec
    return environment.get_template("report.html.jinja").render(
        spec=spec,
        data=SplitFolds(split_spec=spec.split_spec).dataset,
        is_synthetic=spec.split_spec.data.source.dataset == DEMO,
        has_claims=spec.paper_dataset in claims.GHRS,
        verdict=summary.format_paragraphs(experiments),
        left_out=list_omissions(experiments, failures),
        version=get_code_version(),
        sections=[
            ghrs_results.build_results_section(experiments),
            ghrs_results.build_controls_section(experiments),
            ghrs_steps.build_graph_section(experiments, layout),
            ghrs_steps.build_cluster_section(experiments),
            fcnhsmra.build_section(experiments),
        ],
    )


def list_omissions(experiments: Experiments, failures: Failures) -> list[str]:
    """Return the experiments that the page omits, one line per cause."""
    omissions = [*failures, *((PEERS[name], cause) for name, cause in experiments.skipped_peers.items())]
    if not experiments.cold_users:
        omissions.append(("Figure 13", "A test file fixes the split, so no users can be made new."))
    labels_by_cause = defaultdict(list)
    for label, cause in omissions:
        labels_by_cause[cause].append(label)
    return [f"{', '.join(names)}. {cause}" for cause, names in labels_by_cause.items()]
