"""Fine-tuning a text encoder on the PRO loss."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from prompt_opt.common.progress import progress_bar
from prompt_opt.common.types import Fold
from prompt_opt.features.networks import chunks, default_prompt, library, new_text_network
from prompt_opt.features.pretrained import Encoder
from prompt_opt.targets.instances import Instances

BATCH = 32
ENCODER_RATE = 1e-4
HEAD_RATE = 3e-3
PATIENCE = 2  # epochs with no gain on the held-out rows
MIN_STEPS = 200  # a small table gets more than three epochs, up to ten


def _batches(lengths: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Shuffled batches of texts of about one length, which spares padding."""
    order = np.argsort(lengths * rng.uniform(0.8, 1.25, len(lengths)))
    batches = np.array_split(order, -(-len(order) // BATCH))
    return [batches[place] for place in rng.permutation(len(batches))]


def _rate_share(steps: int, step: int) -> float:
    """The learning rate rises over the first tenth of the steps, and then falls to nothing."""
    return min((step + 1) / (steps / 10), (steps - step) / (0.9 * steps))


def fine_tuned(encoder: Encoder, rows: Instances, fold: Fold, loss: Callable[..., Any], seed: int) -> Encoder:
    """Train on the texts `rows.X` of the fold's first side, and keep the epoch that is best on its second side.

    `loss` is called as a `PROLoss` is, on a linear head that is then thrown away. The words' own embeddings stay
    frozen: they are most of the weights, and a small table has few of the words.
    """
    torch = library("torch")
    rng = np.random.default_rng(seed)
    network = new_text_network(encoder.folder).float()  # in half precision, small steps would be lost
    network[0].auto_model.get_input_embeddings().requires_grad_(False)
    trained = {name: weights for name, weights in network.named_parameters() if weights.requires_grad}

    def pieces(side: np.ndarray) -> pd.DataFrame:
        """Each chunk of a long text stands for its row."""
        found = [(row, piece) for row in side for piece in chunks(network, str(rows.X[row]))]
        return pd.DataFrame(found, columns=["row", "text"])

    def batch_losses(side: pd.DataFrame) -> Iterator[Any]:
        for batch in _batches(side["text"].str.len().to_numpy(), rng):
            inputs = network.preprocess(side["text"].iloc[batch].tolist(), prompt=default_prompt(network) or None)
            inputs = library("sentence_transformers.util").batch_to_device(inputs, network.device)
            embeddings = torch.nn.functional.normalize(network(inputs)["sentence_embedding"])
            taken = side["row"].to_numpy()[batch]
            # Entries of about unit size let the head's small weights give margins of a useful size at once.
            outputs = head(embeddings * embeddings.shape[1] ** 0.5 / 2)
            yield loss(outputs, rows.grades[taken], rows.weights[taken] / rows.weights.mean())

    training, held_out = map(pieces, fold)
    steps = -(-len(training) // BATCH)
    epochs = int(np.clip(-(-MIN_STEPS // steps), 3, 10))
    with torch.random.fork_rng(devices=[]), progress_bar("fine-tuning", total=epochs * steps) as bar:
        torch.manual_seed(seed)
        head = torch.nn.Linear(len(encoder.probe), rows.grades.shape[1] + 1).to(network.device)
        groups = [
            {"params": list(trained.values()), "lr": ENCODER_RATE},
            {"params": head.parameters(), "lr": HEAD_RATE},
        ]
        optimiser = torch.optim.AdamW(groups)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, partial(_rate_share, epochs * steps))
        least = np.inf
        best = b""
        best_epoch = 0
        for epoch in range(epochs):
            network.train()
            for value in batch_losses(training):
                optimiser.zero_grad()
                value.backward()
                torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
                optimiser.step()
                schedule.step()
                bar.update()
            network.eval()
            with torch.no_grad():
                held_out_loss = float(sum(batch_losses(held_out)))
            if held_out_loss < least:
                least = held_out_loss
                best_epoch = epoch
                best = library("safetensors.torch").save({name: each.detach().cpu() for name, each in trained.items()})
            elif epoch >= best_epoch + PATIENCE:
                break
    if not best:
        raise ValueError("Fine-tuning gave no finite loss on the held-out rows.")
    return replace(encoder, tuned=np.frombuffer(best, np.uint8)).probed()
