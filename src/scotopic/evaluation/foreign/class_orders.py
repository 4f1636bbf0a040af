"""Determine the class of each output of a model that was trained elsewhere, without guessing."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scotopic.data.io.text import decoded_text
from scotopic.data.names import find_similar_names, normalize_unicode, sorted_names
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.evaluate import ALPHABETICAL, NUMBERS

REMEDY = (
    "Give --classes the names in the order of the outputs, or a .txt or .json file of them; "
    f"or {ALPHABETICAL}, if it was trained on class folders like these; "
    f"or {NUMBERS}, if the labels are the outputs' indices."
)
_FORMS = 'Write one name on each line; or JSON such as ["cat", "dog"] or {"cat": 0, "dog": 1}.'
_LARGEST_INDEX = 10**6


def given_classes(given: Sequence[str], data: Sequence[str], outputs: int | None) -> list[str]:
    """Return the class names in the order of the model's outputs, as --classes specifies them.

    `given` is the option's value: a list of names, a file, or a keyword for alphabetical or numeric
    order. `data` lists the data's classes, and `outputs` is the number of outputs if known.
    """
    if len(given) > 1:
        return _distinct([normalize_unicode(name) for name in given], data)
    if given[0] == NUMBERS:
        indices = set(map(str, range(outputs or _LARGEST_INDEX)))
        if invalid := [name for name in data if name not in indices]:
            last = f" to {outputs - 1}" if outputs else ""
            raise InputError(
                f"--classes {NUMBERS} needs labels from 0{last}, and the data has "
                f"{abbreviated_list(invalid)}. Give --classes the names in the order of the "
                "outputs."
            )
        return list(map(str, range(outputs or max(map(int, data)) + 1)))
    if given[0] == ALPHABETICAL:
        if tuple(sorted(data)) != sorted_names(data):
            raise InputError(
                f"As text the classes sort as {abbreviated_list(sorted(data))}, and by value as "
                f"{abbreviated_list(sorted_names(data))}. Give --classes their names in order, or "
                f"{NUMBERS}."
            )
        return sorted(data)
    return _distinct(_read(Path(given[0]).expanduser()), data)


def imagenet_classes(outputs: int, data: Sequence[str]) -> list[str] | None:
    """Return the classes of an ImageNet model, using the names in `data` where they match.

    A class is recognised by its WordNet id (`n01440764`, `n01440764_tench`), or by an ImageNet name
    that no other class has (`tench`). Returns None if no class matches, or if no version of
    ImageNet has `outputs` classes.
    """
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset({"num_classes": outputs})
    if subset is None:
        return None
    info = ImageNetInfo(subset)
    names: list[str] = list(info.label_names())
    meanings: dict[str, set[int]] = {}
    for index, synset in enumerate(names):
        whole = info.label_name_to_description(synset)
        for key in (synset, whole, *whole.split(",")):
            meanings.setdefault(_key(key), set()).add(index)
    taken: dict[int, str] = {}
    for name in data:
        synset_id = re.match(r"n\d{8}(?!\d)", name)
        indices = meanings.get(_key(synset_id[0] if synset_id else name), set())
        if len(indices) == 1 and taken.setdefault(index := min(indices), name) != name:
            raise InputError(
                f"The classes {taken[index]} and {name} are both ImageNet's {names[index]}. "
                "Give them one name."
            )
    return [taken.get(index, synset) for index, synset in enumerate(names)] if taken else None


def _key(name: str) -> str:
    """Normalise a class name for matching, ignoring case and punctuation."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def _distinct(names: list[str], data: Sequence[str]) -> list[str]:
    """Check the output `names` against the `data`'s classes, and make repeated names unique.

    Published lists repeat a name or two, which is an error only if the data has that class.
    """
    counts = Counter(names)
    if twice := [name for name in data if counts[name] > 1]:
        raise InputError(
            f"--classes names {abbreviated_list(twice)} twice. Give each output its own name."
        )
    # Refuse two spellings of one name, since that class's images would be left out of the scores.
    pair = find_similar_names(sorted(set(data) ^ set(names)))
    if pair and (pair[0] in counts) != (pair[1] in counts):
        in_option, in_data = sorted(pair, key=lambda name: name not in counts)
        raise InputError(
            f"--classes has {in_option!r}, and the data {in_data!r}. Spell them alike."
        )
    return [f"{name} ({n})" if counts[name] > 1 else name for n, name in enumerate(names)]


def _read(path: Path) -> list[str]:
    """Read class names from a JSON file, or from a text file with one name on each line."""
    try:
        text, _ = decoded_text(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read --classes {path}: {error.strerror}. {REMEDY}") from None
    if path.suffix.lower() == ".json":
        names = _from_json(text, path)
    else:  # A blank line inside would shift every class after it, so it is refused below.
        names = re.split(r"\r\n|\r|\n", text.strip())
    names = [normalize_unicode(name.strip()) for name in names]
    if len(names) < 2 or not all(name and "\0" not in name for name in names):
        raise InputError(f"{path} has a blank name, or fewer than two. {_FORMS}")
    return names


def _from_json(text: str, path: Path) -> list[str]:
    """Parse class names from JSON, and return them in the order of the outputs.

    It may be a list, a map from index to name (Hugging Face's `id2label`), or a map from name to
    index (torchvision's `class_to_idx`).
    """
    try:
        content: Any = json.loads(text)
        if isinstance(content, dict):
            content = content.get("id2label", content)
            if all(type(index) is int for index in content.values()):
                names = {str(index): name for name, index in content.items()}
            else:
                names = content
            content = [names[str(index)] for index in range(len(content))]
    except (AttributeError, KeyError, RecursionError, ValueError):
        content = None
    if not isinstance(content, list) or not all(type(name) in (str, int) for name in content):
        raise InputError(
            f"{path} does not name each output exactly once, counting from 0. {_FORMS}"
        )
    return list(map(str, content))
