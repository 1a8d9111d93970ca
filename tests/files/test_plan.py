"""The plan of a sync or a pull, over generated trees."""

from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore_kernel.files.entries import Kind
from agentcore_kernel.files.sync import backups
from agentcore_kernel.files.sync.plan import FOLDER, Version, plan

PATHS = ["a", "a/a", "a/a/a", "a/b", "b", "b/a"]
VERSIONS = st.sampled_from(
    [None, FOLDER, FOLDER, Version(Kind.LINK, "1"), Version(Kind.FILE, "1", 0o755)]
    + [Version(Kind.FILE, content, 0o644) for content in "123"]
)


def as_tree(versions):
    tree = {}
    for path in PATHS:
        if versions.get(path) and ("/" not in path or tree.get(path.rpartition("/")[0]) == FOLDER):
            tree[path] = versions[path]
    return tree


@st.composite
def histories(draw):
    base = as_tree(draw(st.fixed_dictionaries(dict.fromkeys(PATHS, VERSIONS))))
    edits = st.dictionaries(st.sampled_from(PATHS), VERSIONS, max_size=3)
    return base, as_tree(base | draw(edits)), as_tree(base | draw(edits))


def carry_out(made, source, destination):
    tree = {path: version for path, version in destination.items() if path not in made.delete}
    return tree | {path: source[path] for path in made.send}


@settings(max_examples=1500)
@given(histories(), st.booleans(), st.booleans(), st.booleans())
def test_no_plan_destroys_what_differs_from_the_base(history, has_base, delete, force):
    base, source, destination = history
    pairs = {path: (version, version) for path, version in base.items()} if has_base else None
    made = plan(pairs, source, destination, delete=delete, force=force)
    if made.conflicts or made.obstacles:
        assert not made.conflicts or (has_base and not force)
        return
    after = carry_out(made, source, destination)
    assert after == as_tree(after)
    for path, old in destination.items():
        if old != FOLDER and after.get(path) != old:
            assert path in made.set_aside if force or not has_base else old == base.get(path)
            assert delete or path in after
    for path, new in source.items():
        if force or not has_base or new != base.get(path):
            assert after[path][:2] == new[:2]
    if delete and (force or not has_base):
        assert after == source


@given(histories())
def test_a_conflict_in_one_direction_is_one_in_the_other_and_else_both_end_alike(history):
    base, ours, theirs = history
    pairs = {path: (version, version) for path, version in base.items()}
    there, back = plan(pairs, ours, theirs, delete=True), plan(pairs, theirs, ours, delete=True)
    assert bool(there.conflicts) == bool(back.conflicts)
    if not there.conflicts:
        one, other = carry_out(there, ours, theirs), carry_out(back, theirs, ours)
        assert {path: one[path][:2] for path in one} == {path: other[path][:2] for path in other}


def test_backups_are_bounded_in_number_and_size():
    def kept_after(folders_and_sizes):
        names = []
        for folder, size in folders_and_sizes:
            gone = backups.outdated(new := backups.new_name(folder, size), [*names, "../not ours"])
            assert set(gone) <= set(names)
            names = [name for name in names if name not in gone] + [new]
        return len(names)

    assert kept_after([("/other", 1)] + [("/app", 1)] * 30) == 11
    assert kept_after([(f"/{number}", 1) for number in range(150)]) == 100
    assert kept_after([("/app", 400_000_000)] * 5) == 2
    assert kept_after([("/app", 1), ("/app", 10**12)]) == 1
