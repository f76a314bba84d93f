"""Recognize output files in a directory without checksums: they were copied there, or written by 0.1.0."""

import re
from dataclasses import dataclass
from pathlib import Path

# Exceeds the size of the largest report, whose signature is in its footer.
_MAX_BYTES = 1 << 24


@dataclass(frozen=True)
class Signature:
    name_pattern: str
    content_pattern: bytes
    # For content that another program could also write: a file of the same command, which must match too.
    sibling: Signature | None = None

    def matches(self, path: Path) -> bool:
        if not path.match(self.name_pattern) or not path.is_file():
            return False
        with path.open("rb") as file:
            if not re.match(self.content_pattern, file.read(_MAX_BYTES), re.DOTALL):
                return False
        return self.sibling is None or self.sibling.matches(path.with_name(self.sibling.name_pattern))


# The two ways in which a header may continue. Any other added column is the user's.
_OPTIONAL_METRICS = rb"(,catalog_\w+|,calibration_error)*\n"
_NUMERIC_COLUMNS = rb"(,\w+)*\n[^\n]*,[-+.e\d]+\n"
_MATPLOTLIB_PNG = rb"\x89PNG.{,64}Software\0Matplotlib"
_METRICS = Signature(
    "metrics.json", rb'\{\n.*\n  "spread": \{.*\n  "folds": \[.*\n    "data_fingerprint": "[0-9a-f]{64}"'
)
_USERS = Signature(
    "users.csv", rb"fold,user,cluster,pagerank,degree,closeness,betweenness,load,neighbor_degree" + _NUMERIC_COLUMNS
)
_COMPARISON = Signature(
    "results.csv", rb"model,rmse,rmse_spread,[^\n]*,ci_low,ci_high,p_value,[^\n]*,settings" + _OPTIONAL_METRICS
)
_COLD_START = Signature("results.csv", rb"known_ratings,model,rmse\n")
_WINNER = Signature("winner.json", rb'\{\n  "model": "[^\n]*",\n  "settings": \{.*\n  "options": \{\n    "dataset": ')
_CONTROLS = Signature("controls.csv", rb"variant,k,rmse,deliberate_leak\n")
_SIGNATURES = (
    *(_METRICS, _USERS, _COMPARISON, _COLD_START, _WINNER, _CONTROLS),
    Signature("predictions.csv", rb"fold,user,item,rating,prediction(,std)?(,p_relevant)?\n", _METRICS),
    Signature("graph-fold*.graphml", rb'<\?xml.{,512}<key id="d0" for="graph" attr.name="alpha"', _USERS),
    Signature(
        "results.csv", rb"[^\n]*,validation_rmse,[^\n]*,test_ratings,model(,error)?" + _OPTIONAL_METRICS, _WINNER
    ),
    Signature(
        "recommendations.csv", rb"user,rank,item,score,prediction(,std)?(,p_relevant)?,personal(,reason)?(,title)?\n"
    ),
    Signature("report.html", rb"<!DOCTYPE html>.*<footer>Made by <code>ReproducePapers</code> of ghrs-recsys "),
    Signature("comparison.png", _MATPLOTLIB_PNG, _COMPARISON),
    Signature("cold_start.png", _MATPLOTLIB_PNG, _COLD_START),
    Signature("sweep.png", _MATPLOTLIB_PNG, _WINNER),
    Signature("controls.png", _MATPLOTLIB_PNG, _CONTROLS),
)


def has_output_signature(path: Path) -> bool:
    return any(signature.matches(path) for signature in _SIGNATURES)
