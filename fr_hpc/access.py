"""What frhpc writes is open only to those who can read all that it was made from.

Access is only ever taken away from what the umask or a folder's default ACL would give. A group or
a user who can read the sources keeps it, so a team that shares its files also shares its runs.
"""

import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import UsageError

# A POSIX ACL as Linux keeps it in an extended attribute (linux/posix_acl_xattr.h).
_ACL, _DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
_HEADER, _ENTRY, _NO_ID = struct.pack("<I", 2), struct.Struct("<HHI"), 2**32 - 1
_OWNER, _USER, _OWNING_GROUP, _GROUP, _MASK, _OTHERS = 1, 2, 4, 8, 16, 32
_NO_ACLS = (OSError, AttributeError)  # not on this file system, or not on Linux

Party = tuple[int, int]  # _USER or _GROUP, and the id
Readers = frozenset[Party] | None  # beside ourselves; None is everyone
NOBODY: Readers = frozenset()


class Access(NamedTuple):
    """The rights of all but a file's owner, each as the bits of rwx."""

    parties: dict[Party, int]
    others: int

    @classmethod
    def of(cls, path: Path) -> "Access":
        status = path.stat()
        group, mask = (_GROUP, status.st_gid), status.st_mode >> 3 & 7
        parties = {group: mask}
        with suppress(*_NO_ACLS):
            for tag, bits, id_ in _ENTRY.iter_unpack(os.getxattr(path, _ACL)[len(_HEADER) :]):
                if tag == _OWNING_GROUP:
                    parties[group] = bits & mask
                elif tag in (_USER, _GROUP):
                    parties[tag, id_] = parties.get((tag, id_), 0) | bits & mask
        return cls(parties, status.st_mode & 7)

    def who_may(self, right: int) -> Readers:
        refused = {kind for (kind, _), bits in self.parties.items() if not bits & right}
        if self.others & right and not refused:
            return None
        # A user who is refused by name may be in any of the groups.
        kinds = (_USER,) if _USER in refused else (_USER, _GROUP)
        return frozenset(p for p, bits in self.parties.items() if bits & right and p[0] in kinds)

    def only_for(self, readers: frozenset[Party]) -> "Access":
        refused = {p: 0 for p, bits in self.parties.items() if p[0] == _USER and not bits}
        kept = {p: bits for p in readers if (bits := self.parties.get(p, self.others))}
        return Access(refused | kept, 0)

    def give_to(self, path: Path) -> None:
        """A folder hands this on to all that is made in it, by any program."""
        groups = sorted(id_ for kind, id_ in self.parties if kind == _GROUP)
        if groups and path.stat().st_gid not in groups:
            with suppress(OSError):  # we are not in it, so it gets an entry of the ACL
                os.chown(path, -1, groups[0])
        status, named = path.stat(), dict(self.parties)
        owner, group = status.st_mode >> 6 & 7, named.pop((_GROUP, status.st_gid), 0)
        is_folder = stat.S_ISDIR(status.st_mode)
        entries = {(_OWNER, _NO_ID): owner, (_OWNING_GROUP, _NO_ID): group, (_OTHERS, _NO_ID): 0}
        if named:
            entries |= named | {(_MASK, _NO_ID): reduce(or_, self.parties.values())}
        acl = b"".join(_ENTRY.pack(tag, entries[tag, id_], id_) for tag, id_ in sorted(entries))
        path.chmod(owner << 6 | group << 3 | (stat.S_ISGID if is_folder and group else 0))
        with suppress(*_NO_ACLS):  # the folder's mode then guards what is in it
            for attribute in (_ACL, _DEFAULT_ACL) if is_folder else (_ACL,):
                os.setxattr(path, attribute, _HEADER + acl)


def readers_of(sources: Iterable[Path], target: Path) -> Readers:
    """Who can reach and read every source. The folders above `target` guard it as they do them."""
    readers: Readers = None
    seen = set(target.resolve().parents)
    for source in sources:
        path = source.resolve()
        for each in (path, *path.parents):
            if each in seen:
                break
            seen.add(each)
            try:
                allowed = Access.of(each).who_may(os.X_OK if each.is_dir() else os.R_OK)
            except OSError:  # it has gone, so nobody can tell who had it
                return NOBODY
            if allowed is not None:
                readers = allowed if readers is None else readers & allowed
    return readers


def keep_within(folder: Path, readers: Readers) -> None:
    """Close a folder, all that is in it and all that will be, to everyone but `readers`."""
    if readers is None:
        return
    before = Access.of(folder)
    try:
        before.only_for(readers).give_to(folder)
    except OSError as error:
        if (now := before.who_may(os.X_OK)) is None or now - readers:
            raise UsageError(
                f"{folder} is open to people who can't read your files, and can't be closed to "
                f"them: {error.strerror}. Name a new folder, or one of your own."
            ) from None
    for path in folder.rglob("*"):
        if not path.is_symlink():
            with suppress(OSError):  # another writer's, which the folder guards
                Access.of(path).only_for(readers).give_to(path)
