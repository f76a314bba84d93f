"""The report's verdict and its MLflow metrics."""

from statistics import fmean

from recsys.utils.formatting import format_count
from workflows.papers.controls import LEAK
from workflows.papers.experiments import SIMILARITIES, Experiments, select_complete
from workflows.reporting.tables import get_top_n_values
from workflows.tasks.evaluation import Evaluation


def format_paragraphs(experiments: Experiments) -> list[str]:
    """Return one paragraph each on GHRS, the second paper and the hybrid."""
    return [
        " ".join(sentences)
        for sentences in (_describe_ghrs(experiments), _describe_fcnhsmra(experiments), _describe_hybrid(experiments))
        if sentences
    ]


def collect_metrics(experiments: Experiments) -> dict[str, float]:
    by_label = {
        "ghrs": experiments.ghrs,
        "fcnhsmra": experiments.fcnhsmra["nhsm-ra"],
        "hybrid": experiments.hybrids["Hybrid"],
    }
    return experiments.controls.collect_metrics() | {
        f"{name}_{metric}": evaluation.means[metric]
        for name, evaluation in select_complete(by_label).items()
        for metric in ("rmse", "mae")
    }


def describe_ablations(experiments: Experiments) -> list[str]:
    """Return a sentence on the effect of each of the second paper's two components."""
    full = experiments.fcnhsmra["nhsm-ra"]
    without = {"Clustering": experiments.unclustered["nhsm-ra"], "Resource allocation": experiments.fcnhsmra["nhsm"]}
    return [
        _describe_effect(component, full, evaluation)
        for component, evaluation in select_complete(without).items()
        if full.is_complete()
    ]


def _describe_effect(component: str, full: Evaluation, without: Evaluation) -> str:
    differences = [
        measured - ablated for measured, ablated in zip(full.get_values("mae"), without.get_values("mae"), strict=True)
    ]
    win_count = sum(difference < 0 for difference in differences)
    finding = "helps" if win_count == len(differences) else "has no steady effect" if win_count else "does not help"
    if len(differences) == 1:
        finding = "cannot be judged on one fold"
    return (
        f"{component} {finding}: MAE is {full.means['mae']:.4f} with it and {without.means['mae']:.4f} without, "
        f"and lower with it in {win_count} of {format_count(len(differences), 'fold')}."
    )


def _describe_ghrs(experiments: Experiments) -> list[str]:
    rmse, baseline, claim = (
        experiments.ghrs.means["rmse"],
        experiments.item_mean.means["rmse"],
        experiments.controls.claimed_rmse,
    )
    sentences = [
        f"GHRS as written has an RMSE of {rmse:.3f}, which is {'better' if rmse < baseline else 'no better'} "
        f"than predicting each item's mean ({baseline:.3f})."
    ]
    if claim:
        evaluations = [
            *experiments.alphas.values(),
            *experiments.optimizers.values(),
            *experiments.controls.ghrs.values(),
        ]
        best = min(
            evaluation.means["rmse"]
            for evaluation in [*evaluations, *experiments.k_rules.values()]
            if evaluation.is_complete()
        )
        sentences.append(
            f"Its paper claims {claim}, which {'some' if best <= claim else 'no'} setting tried here reaches."
        )
        if leak_errors := experiments.controls.rmse_by_variant[LEAK]:
            k = min(leak_errors, key=leak_errors.__getitem__)
            sentences.append(f"A deliberate leak of the test ratings gives {leak_errors[k]:.3f} at K = {k}.")
    return sentences


def _describe_fcnhsmra(experiments: Experiments) -> list[str]:
    if not (methods := select_complete(experiments.fcnhsmra)):
        return []
    best = min(methods, key=lambda name: methods[name].means["mae"])
    sentences = [
        f"Of the second paper's methods, {SIMILARITIES[best]} has the lowest MAE on all test ratings "
        f"({methods[best].means['mae']:.3f})."
    ]
    mae_values = [get_top_n_values(evaluation, "mae") for evaluation in methods.values()]
    if differences := [abs(fmean(measured) - fmean(claimed)) for measured, claimed in mae_values if claimed]:
        sentences.append(
            f"On top-N lists, our MAE is {min(differences):.3f} to {max(differences):.3f} away from its claims."
        )
    return sentences + describe_ablations(experiments)


def _describe_hybrid(experiments: Experiments) -> list[str]:
    hybrids = select_complete(experiments.hybrids)
    if not (hybrid := hybrids.pop("Hybrid", None)):
        return []
    without_time = "".join(f" ({evaluation.means['rmse']:.3f} without timestamps)" for evaluation in hybrids.values())
    name, best_other = min(get_compared_methods(experiments).items(), key=lambda pair: pair[1].means["rmse"])
    return [
        f"The hybrid, this project's own model and not GHRS, has an RMSE of {hybrid.means['rmse']:.3f}{without_time}.",
        f"The best other method measured here is {name}, at {best_other.means['rmse']:.3f}.",
    ]


def get_compared_methods(experiments: Experiments) -> dict[str, Evaluation]:
    """Return the measured rows of Table 4, except the hybrid."""
    methods = {
        "GHRS": experiments.ghrs,
        "FCNHSMRA_HRS": experiments.fcnhsmra["nhsm-ra"],
        "Item mean": experiments.item_mean,
    }
    return select_complete(methods | {"User and item biases": experiments.bias} | experiments.peers)
