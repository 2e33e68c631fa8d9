"""Telling a sequence from the name of a file, a volume or a DICOM series. Imports nothing heavy."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from functools import lru_cache

SEQUENCES = ("flair", "t1", "t1c", "t2")
IMAGE_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr.gz", ".hdr", ".mgz", ".mgh.gz", ".mgh")

_TITLES = {"flair": "FLAIR", "t1": "T1", "t1c": "T1c", "t2": "T2"}
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])(?:\d{6})?(?!\d)")
_LABELS = r"seg|segs|segm|segmentations?|truth|groundtruth|gt|ot|label|labels|labelmap|dseg"
_MASKS = r"\w*mask|roi|uncertainty|probability|prob|probseg|clusters|aseg|pve|(brain|parenchyma|tissue) seg\w*"
# Other sequences and computed maps, whose names often mention one of ours.
_OTHER_SCANS = (
    r"t2star\w*|star|t2 (gre|ffe|fl2d|fl3d|hemo)|hemo|swi|swan|medic|merge|[ed]?dwi|e?adc|dti|diff|diffusion|trace\w*|"
    r"b ?(0|[1-9]\d?00)|ep2d|epi|bold|fmri|perf\w*|pwi|dsc|dce|p?c?asl|r?cb[fv]|tof|mr[av]|angio\w*|mn?ip|minip|"
    r"t[12] ?(map|mapping|rho)|(field|b1) ?map\w*|sub(?! \w)|subtract\w*|\w*scout|locali[sz]er|loc|survey|calibration|"
    r"stir|dir|ciss|ci3d|fiesta|trufi|bffe|pha|ph|phase|[ctl]? ?spine"
)
_AGENT = (
    r"c|ce|cm|gd|gad|gado\w*|km|mdc|contrast[eo]?|kontrast\w*|enh|enhanced|dotarem|magnevist|multihance|prohance|"
    r"omniscan|clariscan"
)
_WITH_AGENT = rf"(post|with|w) ?({_AGENT})|post|{_AGENT}"
_WITHOUT_AGENT = (
    rf"(pre|prae?|non|no|without|wo|ohne|vor|sans|sin|sem|senza|zonder|utan|uten|bez|avant) ?(iv )?({_AGENT})|"
    r"pre|prae?|wo|without|nativ\w*|plain|unenhanced|t1n|t1w?pre"
)
_WEIGHTED = r"t1\w*|t2\w*|flair"
# Words that look as if they named this scan's sequence or contrast agent, and do not.
_ASIDES = (
    rf"(?<=\w) (reg |registered )?(to|in|on) ({_WEIGHTED})\b( (ce|gd|post)\b)?|\bses \w+|"
    r"\b(pre|post) (op\w*|treat\w*|surg\w*|r[tx]|therapy|radi\w+|chemo\w*|biopsy|resection|processing|scan)\b"
)
_PATTERNS = {
    "flair": r"\w*flair\w*|fla|flr|t2f|dark ?fluid|darkfl|da fl|tirm|spcir|^fl(?= to | brain\b|$)|(?<=\d )fl(?= to |$)",
    "t1c": rf"(3d)?t1w?i? ?(post)?({_AGENT}|post)|ce?t1w?|(gd|post)t1w?",
    "t1": r"(3d|s|e|ax|sag|cor)?t1(w|wi|n|pre|wpre|weighted|w?3d|w?[tf]?se|tfe|fs|ax|sag|cor|mprage)?|"
    r"(me)?mp ?rage|(ir)?f?spgr|bravo",
    "t2": r"(3d|s|e|ax|sag|cor)?t2(w|wi|weighted|w?(fr)?[tf]?se|fs|ax|sag|cor)?",
}
_DERIVED = r"reformat\w*|rfmt|refmt|recon|(?<!t1 )mpr (ax\w*|tra|cor|sag)|mpr range|resampled|resliced|processed"
# What tells two scans of one patient apart, and so is no part of the patient's name.
_TECHNIQUE = (
    r"ax\w{0,3}|tra\w{0,7}|cor(onal)?|sag(ittal)?|[23]d|[tf]?se|space|spc|cube|vista|blade|propeller|fs|iso|mpr|"
    r"[\d ]{1,3}mm|thin|thick|(hi|high|low?)res|repeat|rpt|bias|n4|corrected|norm\w*|brain|bet|(un|skull)?stripped|ss|"
    r"reg|registered|orig|original|raw|to|sri|mr|mri|e\d|tumou?r"
)
_BIDS_SEQUENCES = {
    "t1w": "t1", "inplanet1": "t1", "unit1": "t1", "t2w": "t2", "inplanet2": "t2", "flair": "flair",
}  # fmt: skip


def title_of(sequence: str) -> str:
    """As a message spells it."""
    return _TITLES.get(sequence, sequence)


def stem_of(name: str) -> str:
    """Without an image suffix or the " (1)" of a second download."""
    suffix = next((suffix for suffix in IMAGE_SUFFIXES if name.lower().endswith(suffix)), "")
    return re.sub(r" \(\d+\)(\.nii)?$", "", name[: len(name) - len(suffix)])


def bids_entities(name: str) -> dict[str, str]:
    """The keys and values of a BIDS name, with its last word under "suffix"; empty for any other name."""
    found = re.fullmatch(r"(sub-[^_]+(?:_[a-z]+-[^_]+)*)_([a-z0-9]+)", stem_of(name), re.IGNORECASE)
    return dict(pair.split("-", 1) for pair in found[1].split("_")) | {"suffix": found[2]} if found else {}


def is_labels_name(name: str) -> bool:
    """Whether a file of this name holds a segmentation."""
    words = _words(name)
    return _last(_LABELS, re.sub(rf"\b({_MASKS})\b", "", words)) > max(_places(words).values())


def is_mask_name(name: str) -> bool:
    """Whether a file of this name holds a mask or a map, and neither a scan nor a tumour's labels."""
    return _last(_MASKS, _words(name)) > max(_places(_words(name)).values())


def names_other_scan(name: str) -> bool:
    """Whether it names diffusion, perfusion, a localiser, a subtraction or the like."""
    words = _words(name)
    return _last(_OTHER_SCANS, _own_words(words)) >= 0


@lru_cache(1024)
def sequence_of(name: str) -> str | None:
    """One of SEQUENCES, or None for labels, masks, other sequences and names that do not say."""
    sequence, entities = _weighting_of(name), bids_entities(name)
    if entities.get("part", "mag") != "mag":
        return None
    return "t1c" if sequence == "t1" and contrast_of(name) else sequence


def contrast_of(name: str) -> bool | None:
    """Whether a name says that a contrast agent was given; None if it does not say."""
    entities = bids_entities(name)
    if "ce" in entities:
        return contrast_of(f"t1 {entities['ce']}") is not False and entities["ce"].lower() not in (
            "no",
            "none",
            "false",
        )
    if entities:
        said = (text for key, text in entities.items() if key in ("acq", "rec", "desc", "suffix"))
        name = " ".join(["t1", *(re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", text) for text in said)])
    words = _own_words(_words(name))
    # "With and without" names the examination, not one of its scans.
    if re.search(r"\b(w|with) (and )?(wo|without)\b|\b(wo|without) (and )?(w|with)\b|\bpre (and )?post\b", words):
        return None
    if _last(_WITHOUT_AGENT, words) >= 0:
        return False
    return _last(f"{_WITH_AGENT}|{_PATTERNS['t1c']}", words) >= 0 or None


def date_in(name: str) -> date | None:
    """The day that a name holds as year, month and day."""
    found = _DATE.search(name)
    with suppress(ValueError):
        return found and date(*map(int, found.groups()))
    return None


def says_derived(name: str) -> bool:
    """Whether it names a reformat."""
    return _last(_DERIVED, _words(name)) >= 0


def subject_of(name: str) -> str:
    """What is left of a file's name without the words for its sequence and technique: whose it is, and of when."""
    if entities := bids_entities(name):
        return "_".join(f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities)
    stem = stem_of(name)
    words = list(re.finditer(r"[^\W_]+", stem))
    role = "|".join([*_PATTERNS.values(), _LABELS])
    known = f"{role}|{_WITHOUT_AGENT}|{_WITH_AGENT}|{_TECHNIQUE}|{_DERIVED}|fl|dark|fluid|no|non|ohne|with"
    last = max((at for at, word in enumerate(words) if re.fullmatch(role, word[0].lower())), default=len(words))
    after = [word[0] for word in words[last:] if not re.fullmatch(known, word[0].lower())]
    while last and len(words[last - 1][0]) > 1 and re.fullmatch(known, words[last - 1][0].lower()):
        last -= 1
    return "_".join([*([stem[: words[last - 1].end()]] if last else []), *after])


def _weighting_of(name: str) -> str | None:
    """The sequence, with T1c as T1."""
    if entities := bids_entities(name):
        if entities["suffix"].lower() in _BIDS_SEQUENCES:
            return _BIDS_SEQUENCES[entities["suffix"].lower()]
        name = entities["suffix"]
    words = _words(name)
    places = _places(words)
    # The last mention counts, since a patient's name comes first and could be anything.
    sequence = max(places, key=places.__getitem__)
    if places[sequence] < 0 or _last(f"{_LABELS}|{_MASKS}", words) > places[sequence] or names_other_scan(name):
        return None
    mentioned = {each for each, place in _places(_own_words(words)).items() if place >= 0}
    if "flair" in mentioned:
        # With T1 it is an inversion-recovery T1; with T2, the usual FLAIR.
        return "t1" if mentioned & {"t1", "t1c"} and "t2" not in mentioned else "flair"
    return "t1" if sequence == "t1c" else sequence


def _own_words(words: str) -> str:
    """Less the patient's name, taken to end with the last number before the sequence. A lone "c" there is of it too."""
    place = max(_places(words).values())
    if place < 0:
        return words
    before = re.sub(r"\b(run|rec|echo) \w+|\bb \d+|\b\d+ mm\b", lambda match: match[0].replace(" ", ""), words[:place])
    return re.sub(r".*\b\d+\b|\bc\b", "", before) + words[place:]


def _places(words: str) -> dict[str, int]:
    return {sequence: _last(pattern, words) for sequence, pattern in _PATTERNS.items()}


@lru_cache(1024)
def _words(name: str) -> str:
    text = unicodedata.normalize("NFKD", stem_of(name).lower()).replace("t2*", "t2star")
    text = "".join(letter for letter in text if not unicodedata.combining(letter))
    text = re.sub(r"(?<![a-z\d])w[/_\\ -]o(ut)?(?![a-z])", " wo ", re.sub(r"space-t[12]w", "", text))
    # A sign beside the agent: "+C", "C+", "C-", "(-)" and "T1 -C", but not the hyphen of "T1-C" or "T1C-1".
    text = re.sub(rf"(?<![a-z\d])({_AGENT}) ?\(?-\)?(?![a-z\d])|(?<=[ _])- ?({_AGENT})(?![a-z\d])|\(-\)", _minus, text)
    text = re.sub(rf"\+ ?({_AGENT})(?![a-z])|(?<![a-z])({_AGENT}) ?\+|\(\+\)|(?<=t1) ?\+(?! ?[a-z])", " gd ", text)
    return re.sub(_ASIDES, "", " ".join(re.findall(r"[^\W_]+", text))).strip()


def _minus(match: re.Match[str]) -> str:
    """A hyphen with a space on both sides only separates."""
    return match[0] if re.search(r"(^| )- ", match[0] + match.string[match.end() :][:1]) else " native "


def _last(pattern: str, words: str) -> int:
    """Where the last whole-word match starts, or -1."""
    return max((match.start() for match in re.finditer(rf"\b({pattern})\b", words)), default=-1)
