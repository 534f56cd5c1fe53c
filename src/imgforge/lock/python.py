"""Locks Python packages on top of those that the base already has."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from imgforge.cache.temporary import temporary_folder
from imgforge.lock import cublas
from imgforge.lock.hashes import check_hashes, listed_first
from imgforge.lock.inheritance import Inheritance
from imgforge.lock.knowledge import name_of
from imgforge.lock.python_search import FindSource, Search
from imgforge.lock.session import Session
from imgforge.lock.uv import NoSolution, Question, solve
from imgforge.lock.wheels import lock_wheels
from imgforge.model.errors import InputError
from imgforge.model.lock import Artifact, LockedPython, Source


def resolve_python(
    base: Inheritance,
    keep: Mapping[str, str],
    installer: Artifact | None,
    find_source: FindSource,
    session: Session,
) -> tuple[LockedPython, list[Source]]:
    """`keep` holds the versions to stay with where they still fit."""
    spec, facts, target = base.spec, base.facts, base.target
    with temporary_folder() as folder:
        search = Search(base, keep, find_source, session, Path(folder))
        resolved = search.run()
    added = search.added(resolved)
    if added and installer is None:
        installer = _installer(base, session)
    sources = [search.sources[name] for name in sorted(added.keys() & search.sources.keys())]
    limits = search.limits(resolved)
    chosen = (listed_first(resolved[name], spec) for name in added if name not in search.sources)
    wheels = lock_wheels(chosen, session)
    files = [*wheels, *(source.archive for source in sources)]
    check_hashes(spec, files, [name for name in resolved if name not in added], session.progress)
    python = LockedPython(
        target.python,
        facts.executable,
        target.platform,
        installer=installer if added else None,
        wheels=wheels,
        overrides={
            name: added.get(name) or facts.distributions[name].version
            for name in sorted(map(name_of, search.overrides))
            if name in added or name in facts.distributions
        },
        kept=base.kept,
        replaced={n: facts.distributions[n].version for n in added if n in facts.distributions},
        provided={name: by for name, by in base.provided.items() if name in resolved},
        limits={limit.id: limit.explanation for limit in limits},
        implied=tuple(sorted({name for limit in limits for name in limit.apt} - facts.debs)),
        constraint_file=facts.constraint_file,
        cublas=cublas.toolkit_lift(spec, facts, "torch" in added, target, session),
    )
    return python, sources


def _installer(base: Inheritance, session: Session) -> Artifact:
    wanted = f"uv=={metadata.version('uv')}"
    question = Question([wanted], dependencies=False, indexes=base.spec.indexes)
    try:
        return lock_wheels(solve(question, base.target, session.host).values(), session)[0]
    except NoSolution as error:
        raise InputError(
            f"the Python index lacks {wanted}, which installs the wheels",
            cause=str(error),
            fix="add it to the index",
        ) from None
