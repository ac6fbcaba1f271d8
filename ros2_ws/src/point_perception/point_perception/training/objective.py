"""What a training step minimises, and how."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from point_perception.errors import PerceptionError
from point_perception.models.detector import Detections
from point_perception.models.layers import Dense
from point_perception.models.losses import detection_losses
from point_perception.models.recipe import Recipe
from point_perception.models.segmenter import Segmentation
from point_perception.training.batches import Batch
from point_perception.training.scenes import IGNORED


def losses_of(out: Detections | Segmentation, batch: Batch, recipe: Recipe) -> dict[str, Tensor]:
    """The weighted losses, by name."""
    if isinstance(out, Detections):
        losses = detection_losses(out, batch.truth, recipe.losses)
    else:
        weights = batch.counts.flatten().float() ** recipe.losses.density
        losses = _segmentation_losses(out.logits.flatten(0, 1), batch.labels.flatten(), weights)
    if unknown := recipe.losses.weights.keys() - losses.keys():
        raise PerceptionError(f"the recipe weighs {min(unknown)!r}, but the losses are {', '.join(losses)}")
    return {name: loss * recipe.losses.weights.get(name, 1) for name, loss in losses.items()}


def _segmentation_losses(logits: Tensor, labels: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """Cross-entropy, and one minus a soft IoU per class in the batch, which keeps rare classes from being ignored."""
    known = labels != IGNORED
    log_chances, labels, weights = functional.log_softmax(logits[known], 1), labels[known], weights[known]
    right, zeros = log_chances.gather(1, labels[:, None])[:, 0], logits.new_zeros(logits.shape[1])
    true, shared = zeros.index_add(0, labels, weights), zeros.index_add(0, labels, weights * right.exp())
    missed = (1 - shared / (weights @ log_chances.exp() + true - shared).clamp(min=1))[true > 0]
    return {"cross_entropy": -weights @ right / true.sum().clamp(min=1), "overlap": missed.sum() / max(len(missed), 1)}


def make_optimisers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """AdamW or, if the recipe says so, Muon for the hidden matrices and AdamW for the rest."""
    rate, decay = recipe.learning_rate, recipe.weight_decay
    hidden = [module.linear.weight for module in network.modules() if isinstance(module, Dense)]
    rest = [parameter for parameter in network.parameters() if all(parameter is not matrix for matrix in hidden)]
    if recipe.optimiser == "adamw":
        return [torch.optim.AdamW(hidden, rate, weight_decay=decay), torch.optim.AdamW(rest, rate, weight_decay=0)]
    if not hasattr(torch.optim, "Muon"):
        raise PerceptionError("this recipe's optimiser, Muon, needs torch 2.9 or later: upgrade, or set it to adamw")
    return [
        torch.optim.Muon(hidden, rate, weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, rate, weight_decay=0, fused=True),
    ]


def first_round(recipe: Recipe, steps: int) -> int:
    """How many of a run's steps it has."""
    return steps - int(steps * recipe.second_round)


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    """In each round, a cosine after a short warm-up, or the published tenfold drops at epochs 45 and 60 of 80."""
    first = first_round(recipe, steps)
    step, steps = (step, first) if step < first else (step - first, steps - first)
    progress = step / steps
    if recipe.schedule == "steps":
        return recipe.learning_rate * 0.1 ** ((progress >= 45 / 80) + (progress >= 60 / 80))
    return recipe.learning_rate * min(1, (step + 1) / min(100, steps / 10)) * (1 + math.cos(math.pi * progress)) / 2
