"""The name, layout and source of every data set."""

from collections.abc import Callable
from functools import partial

from blurseg.benchmarks.datasets import restoration, segmentation
from blurseg.benchmarks.datasets.cases import Dataset, Loaders

GENERATED = "generated"
GENERATED_INDEXERS: dict[str, Callable[[], Loaders]] = {
    "segment": segmentation.index_generated_scenes,
    "camera": restoration.index_generated_shakes,
    "deblur": restoration.index_generated_shakes,
    "changes": restoration.index_generated_changes,
}
TASKS = tuple(GENERATED_INDEXERS)


def _define_file_dataset(title: str, directory: str, layout: str, source: str, has_motion: bool = False) -> Dataset:
    indexers = {"segment": partial(segmentation.index_files, has_motion=has_motion)}
    return Dataset(title=title, directory=directory, layout=layout, source=source, indexers=indexers)


_CAMERA_SOURCE = "Kwentar's blur data set"
FILE_DATASETS = {
    "everyday": _define_file_dataset(
        "Everyday photos (model-labelled as static)", "everyday", "photos in which nothing moves", "COCO val2017"
    ),
    "originals": _define_file_dataset(
        "Full-size camera files", "originals", "camera files in which nothing moves", "metadata-extractor's samples"
    ),
    "camera-sharp": _define_file_dataset("Static scenes, sharp", "camera/sharp", "sharp photos", _CAMERA_SOURCE),
    "camera-shake": _define_file_dataset("Static scenes, shaken", "camera/shake", "shaken photos", _CAMERA_SOURCE),
    "camera-defocus": _define_file_dataset(
        "Static scenes, defocused", "camera/defocus", "defocused photos", _CAMERA_SOURCE
    ),
    "traffic-blurred": _define_file_dataset(
        "Traffic, blurred frames", "traffic/blurred", "frames with moving objects", "MTRBlur", has_motion=True
    ),
    "traffic-sharp": _define_file_dataset(
        "Traffic, sharp frames", "traffic/sharp", "frames with moving objects", "MTRBlur", has_motion=True
    ),
}
"""The data sets of `FileSample`s, on which only the verdict is scored."""

DATASET_GROUPS = {
    "camera": ("camera-sharp", "camera-shake", "camera-defocus"),
    "traffic": ("traffic-blurred", "traffic-sharp"),
}

DATASETS = {
    "cuhk": Dataset(
        title="CUHK blur perception (which side moves is model-labelled)",
        directory="cuhk",
        marker_pattern="image/motion0*",
        layout="image/NAME.jpg and gt/NAME.png",
        source="the page of 'Discriminative Blur Detection Features' (Shi, Xu and Jia, CVPR 2014)",
        indexers={"segment": segmentation.index_cuhk},
    ),
    "kohler": Dataset(
        title="Köhler camera shake",
        directory="kohler",
        marker_pattern="**/Blurry?_*.png",
        layout="BlurryS_K.png and, for kernels, GroundTruthS_1_1.png in any subdirectory",
        source="the page of 'Recording and Playback of Camera Shake' (Köhler et al., ECCV 2012)",
        indexers={
            "segment": segmentation.index_kohler,
            "camera": restoration.index_kohler_kernels,
            "deblur": restoration.index_kohler_pairs,
            "changes": restoration.index_kohler_changes,
        },
    ),
    "lfsd": Dataset(
        title="LFSD quasi-real",
        directory="lfsd",
        marker_pattern="focus_stack",
        layout="focus_stack/N__refocus_K.jpg, ground_truth/N.png and optionally depth_map/N.bmp",
        source="the page of 'Saliency Detection on Light Field' (Li et al., CVPR 2014)",
        indexers={"segment": segmentation.index_lfsd},
    ),
    "stand-in": Dataset(
        title="Quasi-real stand-in with synthetic defocus (not LFSD)",
        directory="test/objects",
        layout="NAME.jpg and its subject's mask NAME.png",
        source="ECSSD (Shi et al., TPAMI 2016) or any such photos that were not trained on",
        indexers={"segment": segmentation.index_stand_in},
    ),
    "shaken": Dataset(
        title="Real camera shake",
        directory="shaken",
        layout="photos in which only the camera moved",
        source="the real set of 'A Comparative Study for Single Image Blind Deblurring' (Lai et al., CVPR 2016)",
        indexers={"segment": segmentation.index_shaken},
    ),
    "levin": Dataset(
        title="Levin camera shake",
        directory="levin",
        marker_pattern="im0?_*ker*.mat",
        layout="imI_kerK.mat, each holding x, y and f",
        source="the page of 'Understanding and Evaluating Blind Deconvolution Algorithms' (Levin et al., CVPR 2009)",
        indexers={"camera": restoration.index_levin, "deblur": restoration.index_levin},
    ),
    "shake-pairs": Dataset(
        title="Shaken photos with aligned sharp references",
        directory="shake-pairs",
        layout="blurred/NAME.jpg and sharp/NAME.png, in any image formats",
        source="a camera simulator or a beam-splitter rig",
        indexers={"deblur": restoration.index_shake_pairs},
    ),
    "trajectories": Dataset(
        title="Random paths through the pose network's 525 poses",
        directory="test/sharp",
        layout="sharp photos",
        source="BSDS500 (Arbeláez et al., TPAMI 2011) or any that were not trained on",
        indexers={"camera": restoration.index_trajectories},
    ),
    "highway": Dataset(
        title="CDnet highway under synthetic shake, against its median",
        directory="highway",
        layout="input/inN.jpg and groundtruth/gtN.png",
        source="CDnet (Goyette et al., CVPR Workshops 2012)",
        indexers={"changes": restoration.index_highway},
    ),
    **FILE_DATASETS,
}


def get_dataset_title(name: str) -> str:
    """The title for tables; `name` itself for a user's own data set."""
    if name == GENERATED:
        return "Generated suite (a smoke test, not a measure of accuracy)"
    return DATASETS[name].title if name in DATASETS else name
