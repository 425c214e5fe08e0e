"""Writes every subsumption, type and fact that follows from an ontology.

Usage: lqac reason [--data=DATA] [--ontology=F[,F]] --out=DIR

DIR gets subsumptions.tsv (sub, super), types.tsv (individual, class) and facts.tsv (head,
relation, tail), with full IRIs and no header. An inconsistent knowledge base is an error.
"""

from absl import flags

from lqac_jobs import display, setting_flags, source_flags
lazy from lqac_data import assembly
lazy from lqac_jax import axioms, datasets, expressions, knowledge, reasoning

_MOST_EXPLAINED = 20


def define_flags(fv: flags.FlagValues) -> None:
    flags.DEFINE_string("data", None, "A folder written by `lqac prepare`.", flag_values=fv)
    source_flags.define_ontology(fv)
    setting_flags.define_path(fv, "out", "The folder to write.")


def load(fv: flags.FlagValues) -> knowledge.KnowledgeBase:
    """All of `--data` with all of `--ontology`, one of which is given. Says what was left out."""
    kb = None
    if fv.data:
        kb = datasets.load_dataset(fv.data).knowledge.whole
        if not source_flags.listed(fv, "ontology"):
            return kb
    assembled = assembly.assemble(source_flags.ontology(fv), base=kb)
    for note in assembled.notes:
        display.say(f"Note: {note}")
    return assembled.kb


def run(fv: flags.FlagValues) -> None:
    if not fv.data and not source_flags.listed(fv, "ontology"):
        raise flags.Error("Give --ontology, --data or both")
    kb = load(fv)
    written = reasoning.write_entailments(kb, fv.out)
    sizes = map(display.counted, written[:3], ("subsumptions", "types", "facts"), strict=True)
    print(f"{display.printable(fv.out)}: {', '.join(sizes)}")
    if written.unsatisfiable:
        print(f"\nUnsatisfiable classes: {len(written.unsatisfiable):,}")
    for position, number in enumerate(written.unsatisfiable):
        concept = expressions.Concept(kb.names.concepts.ids[number])
        line = str(axioms.labelled(concept, kb.names))
        if position < _MOST_EXPLAINED:
            line += ", by: " + axioms.on_one_line(
                kb.reasoner.why(concept, axioms.NOTHING) or (), kb.names
            )
        print(f"  {display.printable(line)}")
