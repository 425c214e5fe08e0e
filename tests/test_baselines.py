"""The query embedding models, against their formulas in float64 NumPy."""

import collections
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
from lqac_jax import InputError, batching, expressions, mesh, models, queries, traceable, updates
from lqac_jax.models.baselines import objective, pairwise, plans
from lqac_jax.models.baselines import special as beta
from lqac_jobs import cli

SMALL = {"dim": 6, "batch_size": 151, "negatives": 5, "sharing": 16, "margin": 3.0}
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


def test_scores_follow_the_formulas(drawn, world):
    (model, params, formulas), kb, devices = drawn, world.knowledge.whole, mesh.make_mesh("2x2")
    scorer = model.scorer(mesh.place_params(params, devices), kb, devices)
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


def _samples(model, data, batch):
    """Each sample's kind, its slots by table, and its answer."""
    kinds = objective._kinds(model, data)
    lists = jax.tree.map(iter, batch.rows)
    counts = batching.quotas([kind.size for kind in kinds], model.batch_size)
    for kind, count in zip(kinds, counts, strict=True):
        slots = {
            table: np.fromiter(lists[table]["slots"], int, ids.shape[-1] * count).reshape(-1, count)
            for table, ids in kind.draw(1, np.random.default_rng(0))[0].items()
        }
        for i in range(count):
            own = {table: ids[:, i].tolist() for table, ids in slots.items()}
            yield kind, own, next(lists[kind.table]["answers"])


def _batch(own):
    return jax.tree.map(lambda steps: steps[3], own.draw(0, 0, slice))


@pytest.mark.parametrize("name", ["gqe", "betae", "fuzzqe"])
def test_samples_are_true_and_have_negation_if_the_model_does(name, world):
    kb, shards, shapes = world.knowledge.up_to("train"), world.shards("train"), set()
    batch, names = _batch(MODELS[name].objective(world)), {v: k for k, v in queries.SHAPES.items()}
    samples = _samples(MODELS[name], world, batch)
    for (kind, slots, answer), weight in zip(samples, batch.weights, strict=True):
        path = slots["relations"]
        if path == [18]:
            answers = kb.entailed_types[slots["entities"]].indices
        elif path == [19]:
            answers = kb.entailed_members[slots["concepts"]].indices
        else:
            shape, task = kind.shape, "instance"
            if kind.table == "concepts":
                assert path.pop() == 18
                shape, task = shape.children[0], "concept"
            shard = shards[names[shape]]
            stored = np.hstack([shard.batch.anchors, shard.batch.relations])
            (row,) = np.flatnonzero((stored == slots["entities"] + path).all(axis=1))
            answers = shard.answers[task].easy[[row]].indices
            shapes.add(names[shape])
        assert answer in answers
        assert weight == pytest.approx((4 + len(answers)) ** -0.5)
    assert shapes == {*queries.TRAINING_SHAPES, *(queries.NEGATION_SHAPES if name != "gqe" else ())}


def test_the_loss_follows_the_formulas(drawn, world):
    model, params, formulas = drawn
    own, seen, losses = model.objective(world), collections.Counter(), []
    batch = _batch(own)
    for kind, slots, answer in _samples(model, world, batch):
        (q,) = _embed(formulas, kind.shape, {name: iter(ids) for name, ids in slots.items()})
        wrong = batch.rows[kind.table]["negatives"].reshape(-1, 5)[seen[kind.table] // 16]
        seen[kind.table] += 1
        logits = formulas.logits(q, formulas.p[kind.table][[answer, *wrong]])
        losses.append(formulas.loss(logits[0], logits[1:]))
    rows = {name: jax.tree.map(params[name].__getitem__, ids) for name, ids in batch.rows.items()}
    found = jax.jit(own.loss)(params, batch._replace(rows=rows))
    assert len(losses) == 151
    assert found == pytest.approx(np.average(losses, weights=batch.weights), rel=1e-4)


def test_like_operators_are_applied_together(world):
    kinds = objective._kinds(MODELS["betae"], world)
    roots, _ = objective._plan(MODELS["betae"], kinds, [1] * len(kinds))
    found = collections.Counter(stage[0].name for stage in plans.stages(roots))
    assert found == {"anchor": 1, "hop": 3, "complement": 1, "intersection": 2}


@pytest.mark.parametrize("count", [1, 3])
def test_pairwise_sums_and_products_have_the_plain_gradients(count):
    rng = np.random.default_rng(0)
    shapes = [(515, 5), (count, 4), (4, 5), (count, 5), (count, 515)]  # Just over one tile.
    *arrays, weights = map(rng.random, shapes)

    def term(x, centre, width):
        return jax.nn.relu(abs(x - centre) - width / 2)

    def ours(x, rows, matrix, widths):
        return pairwise.sums(term, x, pairwise.product(rows, matrix), widths)

    def plain(x, rows, matrix, widths):
        return term(x[None], (rows @ matrix)[:, None], widths[:, None]).sum(axis=-1)

    def slopes(sums):
        return jax.jit(jax.value_and_grad(lambda own: (weights * sums(*own)).sum()))(arrays)

    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4),
        slopes(ours),
        slopes(plain),
    )


def test_beta_functions_and_their_slopes_are_scipys():
    shapes = np.array([[0.05, 3.0, 0.7, 40.0], [1.0, 500.0, 0.05, 2.5]])
    change = np.random.default_rng(0).random(shapes.shape)

    def expected(shapes):
        a, b = np.hsplit(shapes, 2)
        means = special.digamma(shapes) - np.tile(special.digamma(a + b), 2)
        return special.betaln(a, b).sum(1), means

    def ours(shapes):
        return beta.log_beta(shapes), beta.beta_means(shapes)

    found = jax.jit(lambda *own: jax.jvp(ours, *own))((shapes,), (change,))
    slopes = jax.tree.map(
        lambda up, down: (up - down) / 2e-6, *(expected(shapes + s * change) for s in (1e-6, -1e-6))
    )
    close = functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4)
    jax.tree.map(close, found, (expected(shapes), slopes))


TOY = """
import dataclasses

from lqac_jax import config
from lqac_jax.models.baselines import base
lazy import jax.numpy as jnp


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
        schedule = lqac_jax.Schedule(max_steps=100, validation_queries=16, log_every=5)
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
    own = toy.model.objective(world)
    with updates.stepper(own, 0, one_device) as stepper:
        _, losses = stepper.advance(updates.start(own, 0, one_device), 0, 5)
    first = json.loads((toy.folder / "metrics.jsonl").read_text().splitlines()[0])
    assert first["loss"] == pytest.approx(losses.mean(), rel=1e-4)


def test_a_new_model_can_be_traced(toy):
    batch = traceable.bind(toy, ["borders value Peru", "borders value Mali"])

    def first(params):
        return traceable.scores(toy, params, batch, task="concept")[0, 0]

    value, slopes = jax.jit(jax.value_and_grad(first))(toy.params)
    assert value == pytest.approx(np.asarray(toy.scorer.concepts(batch))[0, 0], abs=1e-4)
    assert np.flatnonzero(np.any(slopes["entities"], axis=1)).tolist() == [batch.anchors[0, 0]]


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
    results = json.loads(capsys.readouterr().out)
    assert list(results["instance"]) == [*queries.POSITIVE_SHAPES, "positive"]
    assert results["unanswerable"]["instance"] == list(queries.NEGATION_SHAPES)
