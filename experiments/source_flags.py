"""The flags by which every command takes ontology files."""

from absl import flags

from lqac_data import settings


def define_ontology(fv: flags.FlagValues) -> None:
    """`--ontology` and `--skip_bad_lines`."""
    flags.DEFINE_multi_string(
        "ontology", None, "RDF, OWL or OBO files, plain or compressed.", flag_values=fv
    )
    flags.DEFINE_boolean(
        "skip_bad_lines",
        False,
        "Skip and count the bad lines of N-Triples, N-Quads and GAF files.",
        flag_values=fv,
    )


def listed(fv: flags.FlagValues, name: str) -> list[str]:
    """The values of a flag that can be repeated, or take several between commas."""
    return [item for value in fv[name].value or () for item in value.split(",") if item]


def ontology(fv: flags.FlagValues) -> settings.Sources:
    """What the flags of `define_ontology` were given."""
    return settings.Sources(ontology=listed(fv, "ontology"), skip_bad_lines=fv.skip_bad_lines)
