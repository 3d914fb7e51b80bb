"""Giving a trained model a new vocabulary, so that it keeps what it knows when its prompt file gains symbols."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch.nn.functional import cross_entropy

from wmgym.inference.config import EMBEDDINGS, Factors
from wmgym.models.checkpoint import Checkpoint
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer
from wmgym.training.corpus import Row, to_tensors
from wmgym.training.trainable import TrainableModel

_SYMBOL_SIGNS = re.compile(r"⟦(\w+) |⟧")
_RIDGE = 1e-6
_ALIGNING_STEPS, _ALIGNING_BATCH = 600, 256
_ROLE_SIZE = 0.3
"""How far a token with a symbol starts from the token without it, relative to the size of an embedding."""


def transfer_vocabulary(
    old: Checkpoint, tokenizers: Mapping[str, EpisodeTokenizer], parts: Sequence[Sequence[int]], rows: Sequence[Row]
) -> Checkpoint:
    """Return the model with these tokenizers. A token that it had keeps its embedding.

    A symbol counts as its label without the first word, which is its role, plus one random vector for that role. So
    "take ⟦goal mug 1⟧" starts close to "take mug 1". A lead or a name that the model never had starts untrained.

    Args:
        parts: The ids of each new token's lead, noun and number.
        rows: Some training data in the new tokens.
    """
    before, after = (next(iter(each.values())) for each in (old.tokenizers, tokenizers))
    table, roles, known = old.weights[EMBEDDINGS], dict[str, NDArray[Any]](), dict[int, NDArray[Any]]()
    for piece, token in sorted(after.tokenizer.get_vocab().items(), key=lambda pair: pair[1]):
        text, same = after.tokenizer.decode([token]), before.tokenizer.token_to_id(piece)
        old_tokens = before.encode(_SYMBOL_SIGNS.sub("", text)) if same is None else [same]
        if len(old_tokens) == 1:
            known[token] = table[old_tokens[0]]
            for role in filter(None, _SYMBOL_SIGNS.findall(text)):
                drawn = _ROLE_SIZE * table.std() * torch.randn(table.shape[1]).numpy()
                known[token] = known[token] + roles.setdefault(role, drawn)
    name_ids = np.unique(np.array(parts)[:, 1:], axis=0, return_inverse=True)[1].ravel()
    ids = np.stack((np.array(parts)[:, 0], name_ids), axis=-1)
    factors, groups = _fit_factors(ids, known)
    config = replace(old.config, vocab_size=len(parts))
    model = TrainableModel(config, [[lead, name, 0] for lead, name in ids.tolist()], after.end)
    model.load_checkpoint(Checkpoint(tokenizers=tokenizers, config=config, weights=old.weights, factors=factors))
    factors = _align_factors(model, factors, groups, rows)
    weights = {**old.weights, EMBEDDINGS: factors.leads[ids[:, 0]] + factors.names[ids[:, 1]]}
    return Checkpoint(tokenizers=tokenizers, config=config, weights=weights, factors=factors)


def _fit_factors(ids: NDArray[Any], known: Mapping[int, NDArray[Any]]) -> tuple[Factors, NDArray[Any]]:
    """Find the leads and names whose sums are closest to the known embeddings.

    Also return a group for each lead and then each name. Two of them are in one group if known tokens link them.
    """
    lead_count, name_count = ids.max(0) + 1
    columns, embeddings = ids[list(known)] + [0, lead_count], np.stack(list(known.values()))
    gram, moments = _RIDGE * np.eye(lead_count + name_count), np.zeros((lead_count + name_count, embeddings.shape[1]))
    np.add.at(gram, (columns[:, :, None], columns[:, None]), 1)
    np.add.at(moments, columns, embeddings[:, None])
    leads, names = np.split(np.linalg.solve(gram, moments).astype(np.float32), [lead_count])
    return Factors(leads, names, ids), connected_components(coo_array(gram), directed=False)[1]


def _align_factors(model: TrainableModel, factors: Factors, groups: NDArray[Any], rows: Sequence[Row]) -> Factors:
    """Move one vector from each group's leads to its names, which changes no known embedding.

    The vectors are fitted so that choosing the lead and the name separately gives the right tokens on these rows.
    """
    with torch.no_grad():
        hidden, tokens = model.hidden_at_targets(*to_tensors(rows, model.end, "cpu"))
    leads, names, ids = map(torch.from_numpy, factors)
    lead_groups, name_groups = torch.from_numpy(groups).long().split((len(leads), len(names)))
    lead_logits, name_logits, (lead, name) = hidden @ leads.T, hidden @ names.T, ids[tokens].unbind(-1)
    moved = torch.zeros(int(groups.max()) + 1, hidden.shape[1], requires_grad=True)
    optimizer = torch.optim.Adam([moved], 0.02, eps=1e-4)
    for picked in torch.randint(len(tokens), (_ALIGNING_STEPS, _ALIGNING_BATCH)):
        shifts = hidden[picked] @ moved.T
        loss = cross_entropy(lead_logits[picked] - shifts[:, lead_groups], lead[picked])
        loss = loss + cross_entropy(name_logits[picked] + shifts[:, name_groups], name[picked])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    moved = moved.detach()
    return Factors((leads - moved[lead_groups]).numpy(), (names + moved[name_groups]).numpy(), factors.ids)
