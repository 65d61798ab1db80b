"""The error-versus-discard plot of the model card."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..images import Array
from .pairs import MAX_DISCARDED_SHARE, Pairs, compute_discard_curve


def plot_curves(sets: Mapping[str, tuple[Pairs, Mapping[str, Array]]], file: Path) -> None:
    """One panel for each set of pairs, and one curve for each model's scores."""
    figure = Figure(figsize=(4.2 * len(sets), 3.2), layout="constrained")
    panels = figure.subplots(1, len(sets), squeeze=False)[0]
    for panel, (name, (pairs, models)) in zip(panels, sets.items(), strict=True):
        for model, scores in models.items():
            curve = (
                100
                * pairs.rejected.mean()
                * compute_discard_curve(pairs.get_pair_scores(scores), pairs.rejected)
            )
            discarded = np.linspace(0, 100 * MAX_DISCARDED_SHARE, len(curve))
            panel.plot(discarded, curve, label=f"{model}: {pairs.compute_area(scores):.3f}")
        panel.set(title=name, xlabel="pairs discarded, %", ylabel="pairs rejected, %", ylim=(0, None))
        panel.legend()
    figure.savefig(file, dpi=90)
