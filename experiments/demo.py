"""Prepares, trains and answers a few questions on a built-in knowledge base.

Usage: lqac demo [--out=FOLDER]
"""

import contextlib
import shlex
import tempfile

from absl import flags

from lqac_data import settings, world
from lqac_jax import config, models, storage
from lqac_jobs import answer_formats, display, prepare, train
lazy from lqac_jax import answering

QUESTIONS = {
    "Which languages are official in Switzerland's neighbours?": (
        "inverse official_language some (borders value Switzerland)"
    ),
    "Which members of the European Union do not use the euro?": (
        "member_of value 'European Union' and not (uses_currency value Euro)"
    ),
    "Which countries next to Brazil speak a Romance language?": (
        "country and borders value Brazil and speaks some Romance"
    ),
}

_PREPARATION = settings.Preparation(train_queries=100, eval_queries=100)
_MODEL = models.Propagation(dim=64, epochs=12)


def define_flags(fv: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "Keep the data set and the run here.", flag_values=fv)


def run(fv: flags.FlagValues) -> None:
    with contextlib.nullcontext(fv.out) if fv.out else tempfile.TemporaryDirectory() as folder:
        data, out = (str(storage.locate(folder) / name) for name in ("data", "run"))
        prepare.prepare(world.WORLD, data, _PREPARATION)
        trained = train.train(data, out, _MODEL, config.Schedule())
        selection = answering.Selection(top_k=4, predicted_apart=True, explain=True)
        for question, query in QUESTIONS.items():
            print(f"\n{question}")
            answer_formats.write_tables(answering.ask(trained, query, selection))
    if fv.out:
        display.say(f"Ask your own: lqac ask --run={shlex.quote(out)} 'borders value Peru'")
    else:
        display.say("To keep this run and ask your own questions: lqac demo --out=lqac-demo")
