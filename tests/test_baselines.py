"""The query embedding models, against their formulas in float64 NumPy."""

import dataclasses
import functools
import itertools
import json
import pkgutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import special

import lqac_jax
from lqac_jax import InputError, expressions, mesh, models, queries, updates
from lqac_jax.models.baselines import objective, pairwise
from lqac_jobs import cli

SMALL = {"dim": 6, "batch_size": 151, "negatives": 5, "margin": 3.0}
MODELS = {
    "gqe": lqac_jax.Gqe(**SMALL),
    "q2b": lqac_jax.Q2b(**SMALL, inside_weight=0.3),
    "betae": lqac_jax.Betae(**SMALL, hidden=7),
    "fuzzqe": lqac_jax.Fuzzqe(**SMALL, bases=3),
}


def _network(layers, x):
    for layer in layers:
        y = x @ layer["kernel"] + layer["bias"]
        x = np.maximum(y, 0)
    return y


@dataclasses.dataclass
class Gqe:
    """Each transcription is for one query. `logits` takes rows of a table."""

    p: dict

    def anchor(self, row):
        return row

    def hop(self, q, r):
        return q + r

    def both(self, qs):
        return (special.softmax(_network(self.p["attention"], qs), axis=0) * qs).sum(0)

    def either(self, qs):
        return qs

    def logits(self, q, rows):
        return 3 - abs(rows - q).sum(1)

    def loss(self, answer, negatives):
        return -(special.log_expit(answer) + special.log_expit(-negatives).mean()) / 2


class Q2b(Gqe):
    def anchor(self, row):
        return np.r_[row, 0 * row]

    def both(self, qs):
        first, second = self.p["shrink"]
        pooled = np.maximum(_network([first], qs[:, 6:]), 0).mean(0)
        width = qs[:, 6:].min(0) * special.expit(_network([second], pooled))
        return np.r_[super().both(qs[:, :6]), width]

    def logits(self, q, rows):
        t, o = abs(rows - q[:6]), q[6:]
        return 3 - np.maximum(t - o, 0).sum(1) - 0.3 * abs(np.minimum(t, o)).sum(1)


class Betae(Gqe):
    def anchor(self, row):
        return np.clip(row + 1, 0.05, 1e9)

    def hop(self, q, r):
        return self.anchor(_network(self.p["hop"], np.r_[q, r]))

    def both(self, qs):
        weights = special.softmax(_network(self.p["attention"], qs), axis=0)
        return np.r_[(weights * qs[:, :6]).sum(0), (weights * qs[:, 6:]).sum(0)]

    def negate(self, q):
        return 1 / q

    def logits(self, q, rows):
        (a, b), (c, d), psi = np.hsplit(self.anchor(rows), 2), np.split(q, 2), special.digamma
        kl = special.betaln(c, d) - special.betaln(a, b) + (a - c) * psi(a) + (b - d) * psi(b)
        return 3 - (kl + (c - a + d - b) * psi(a + b)).sum(1)


class Fuzzqe(Gqe):
    def anchor(self, row):
        return np.clip(row, 0, 1)

    def hop(self, q, r):
        x = q @ np.tensordot(r, self.p["maps"].reshape(3, 6, 6), 1) + r @ self.p["offsets"]
        return self.anchor((x - x.mean()) / np.sqrt(x.var() + 1e-5))

    def both(self, qs):
        return qs.min(0)

    def either(self, qs):
        return [np.max(qs, 0)]

    def negate(self, q):
        return 1 - q

    def logits(self, q, rows):
        rows = self.anchor(rows)
        norms = np.linalg.norm(rows, axis=1) * np.linalg.norm(q)
        return 3 * rows @ q / np.maximum(norms, 1e-30)

    def loss(self, answer, negatives):
        return -special.log_expit(answer - negatives).mean()


def _embed(formulas, node, slots):
    """The branches of a query. `slots` has an iterator of row numbers for each table."""
    parts = [_embed(formulas, child, slots) for child in node.children]

    def row(table):
        return formulas.p[table][next(slots[table])]

    match node:
        case expressions.OneOf(names):
            return formulas.either([formulas.anchor(row("entities")) for _ in names])
        case expressions.Concept():  # `world` has 9 relations, so 19 leads to the members.
            return [formulas.hop(formulas.anchor(row("concepts")), formulas.p["relations"][19])]
        case expressions.Some():
            relation = row("relations")
            return [formulas.hop(q, relation) for q in parts[0]]
        case expressions.And():
            return [formulas.both(np.array(qs)) for qs in itertools.product(*parts)]
        case expressions.Or():
            return formulas.either([q for part in parts for q in part])
    negated = np.array([formulas.negate(q) for q in parts[0]])
    return [formulas.both(negated)]


@pytest.fixture(scope="module", params=MODELS)
def drawn(request, world):
    """A model, parameters that reach both sides of every clip, and its transcription."""
    model, rng = MODELS[request.param], np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), world.knowledge.whole))
    params = jax.tree.map(lambda own: rng.normal(0.2, 0.6, own.shape).astype(np.float32), shapes)
    formulas = globals()[type(model).__name__](jax.tree.map(lambda own: own.astype(float), params))
    return model, params, formulas


def test_scores_follow_the_formulas(drawn, world, one_device):
    (model, params, formulas), kb = drawn, world.knowledge.whole
    scorer = model.scorer(mesh.place_params(params, one_device), kb, one_device)
    batches = [
        shard.batch[:1]
        for name, shard in world.shards("valid").items()
        if model.has_complement or name in queries.POSITIVE_SHAPES
    ]
    texts = ["country and borders some {Peru, Chile}"] + model.has_complement * ["not {Peru, Cuba}"]
    batches += [queries.bind(lqac_jax.parse(text), kb.names) for text in texts]
    for batch, table in itertools.product(batches, ("entities", "concepts")):
        ids = {"entities": batch.anchors, "relations": batch.relations, "concepts": batch.concepts}
        branches = _embed(formulas, batch.shape, {name: iter(ids[name][0]) for name in ids})
        score, count = scorer.instances, kb.num_entities
        if table == "concepts":
            score, count = scorer.concepts, kb.num_concepts
            branches = [formulas.hop(q, formulas.p["relations"][18]) for q in branches]
        logits = np.max([formulas.logits(q, formulas.p[table][:count]) for q in branches], axis=0)
        found = mesh.unpadded(score(batch), 1, count)[0]
        np.testing.assert_allclose(found, special.log_softmax(logits), rtol=1e-3, atol=1e-3)


def test_the_loss_follows_the_formulas(drawn, world):
    (model, params, formulas), kb = drawn, world.knowledge.up_to("train")
    own, kinds = model.objective(world), objective._kinds(model, world)
    batch = jax.tree.map(lambda steps: steps[3], own.draw(0, 0, lambda count: slice(0, count)))
    samples = {"entities": [], "concepts": []}
    for number, kind in enumerate(kinds):
        key = f"slots {number}"
        for i, answer in enumerate(batch.rows[kind.table][f"answers {number}"]):
            slots = {name: ids[key][i] for name, ids in batch.rows.items() if key in ids}
            (q,) = _embed(formulas, kind.shape, {name: iter(ids) for name, ids in slots.items()})
            samples[kind.table].append((q, answer, batch.weights[number][i]))
            if slots["relations"].tolist() == [18]:
                types = kb.entailed_types[slots["entities"]].indices
                assert answer in types
                assert batch.weights[number][i] == pytest.approx((4 + len(types)) ** -0.5)
    losses, weights = [], []
    for table, listed in samples.items():
        groups = batch.rows[table]["negatives"].T
        for i, (q, answer, weight) in enumerate(listed):
            ids = [answer, *groups[i // -(-len(listed) // len(groups))]]
            logits = formulas.logits(q, formulas.p[table][ids])
            losses.append(formulas.loss(logits[0], logits[1:]))
            weights.append(weight)
    rows = {name: jax.tree.map(params[name].__getitem__, ids) for name, ids in batch.rows.items()}
    found = jax.jit(own.loss)(params, batch._replace(rows=rows))
    assert len(losses) == 151
    assert found == pytest.approx(np.average(losses, weights=weights), rel=1e-4)


def test_pairwise_sums_have_the_gradient_of_the_plain_sum():
    rng = np.random.default_rng(0)
    x, centres, widths, weights = map(rng.random, [(34, 5), (3, 5), (3, 5), (3, 34)])

    def term(x, centre, width):
        return jax.nn.relu(abs(x - centre) - width / 2)

    def plain(x, centres, widths):
        return term(x[None], centres[:, None], widths[:, None]).sum(axis=-1)

    def slopes(sums):
        return jax.jit(jax.grad(lambda own: (weights * sums(*own)).sum()))((x, centres, widths))

    for found, expected in zip(
        slopes(functools.partial(pairwise.sums, term)), slopes(plain), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)


TOY = """
import dataclasses

from lqac_jax import config
from lqac_jax.models.baselines import base
from lqac_jax.models.baselines.base import jnp


@dataclasses.dataclass(frozen=True, kw_only=True)
class Toy(base.Baseline):
    name = "toy"
    warmth: float = config.setting(1.0, "Divides the logits.", least=0.1)

    def hop(self, networks, query, relation):
        return query + relation

    def intersection(self, networks, *operands):
        return sum(operands)

    def logits(self, queries, candidates):
        return jnp.inner(queries, candidates) / self.warmth
"""


@pytest.fixture(scope="module")
def toy(world, tmp_path_factory):
    """The run of a model that is one file and one entry. It trains on a 2x2 mesh."""
    folder = tmp_path_factory.mktemp("toy")
    (folder / "toy.py").write_text(TOY)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setitem(models.MODELS, "toy", pkgutil.resolve_name("toy:Toy"))
        model = models.MODELS["toy"](**SMALL | {"dim": 16}, learning_rate=0.05, warmth=2.0)
        schedule = lqac_jax.Schedule(max_steps=200, validation_queries=16)
        yield lqac_jax.train(world, folder / "run", model=model, schedule=schedule, devices="2x2")


def test_a_new_model_has_flags_without_jax(toy):
    script = (
        "import pkgutil, sys; from lqac_jax import models; from lqac_jobs import cli\n"
        "models.MODELS['toy'] = pkgutil.resolve_name('toy:Toy')\n"
        "cli.dispatch(['train', '--help']); assert 'jax' not in sys.modules"
    )
    command = [sys.executable, "-c", script]
    shown = subprocess.run(command, cwd=toy.folder.parent, capture_output=True, check=True).stdout
    assert b"--warmth" in shown
    assert b"--bases" in shown


def test_a_new_model_learns_the_same_on_any_mesh(toy, world, one_device):
    assert toy.history[-1].mrr["concept"] > 0.1  # Guessing gets 0.02.
    own, losses = toy.model.objective(world), []
    for devices in (one_device, toy.devices):
        with updates.stepper(own, 0, devices) as stepper:
            losses.append(stepper.advance(updates.start(own, 0, devices), 0, 5)[1])
    np.testing.assert_allclose(*losses, rtol=1e-4)


def test_queries_that_a_model_cannot_answer_are_refused(toy):
    many = " and ".join(["{Peru, Chile, Cuba}"] * 4)
    questions = ["not Romance", "borders value Peru", "borders only country", "{}", many]
    answers = list(lqac_jax.ask_many(toy, questions))
    assert [bool(answer.error) for answer in answers] == [True, False, True, True, True]
    assert answers[1].instances
    with pytest.raises(InputError, match="toy cannot answer a query with `not`"):
        lqac_jax.ask(toy, "not Romance")


def test_evaluation_leaves_out_what_a_model_cannot_answer(toy, capsys):
    command = ["evaluate", f"--run={toy.folder}", "--max_queries=1", "--format=json"]
    assert cli.dispatch(command) == 0
    printed = capsys.readouterr()
    results = json.loads(printed.out)
    assert list(results["instance"]) == [*queries.POSITIVE_SHAPES, "positive"]
    assert results["unanswerable"] == list(queries.NEGATION_SHAPES)
    assert "toy cannot answer 2in, 3in, inp, pin, pni" in printed.err
