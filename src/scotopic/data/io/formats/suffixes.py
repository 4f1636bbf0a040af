"""The file suffixes of supported image formats, and of those that must be converted first."""

from pathlib import Path

RAW_SUFFIX = ".dng"
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".jfi", ".pjpeg", ".pjp", ".mpo"),
    *(".png", ".apng", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".npy"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
    *(".ppm", ".pgm", ".pbm", ".pnm", RAW_SUFFIX),
)

ZARR_SUFFIX = ".zarr"  # This suffix belongs to a folder, not to a file.
SHARED_SUFFIXES = (".map", ".rec", ".st")  # MRC files have them, and so do files of other kinds.
MRC_SUFFIXES = (".mrc", ".mrcs", *SHARED_SUFFIXES)
FITS_SUFFIXES = (".fits", ".fit", ".fts", ".fz")
GATAN_SUFFIXES = (".dm3", ".dm4")
HDF5_SUFFIXES = (".h5", ".hdf5", ".nwb")
MICROSCOPE_SUFFIXES = (  # Read as stacks only.
    *(".czi", ".lif", ".nd2", ZARR_SUFFIX),
    *(*MRC_SUFFIXES, *FITS_SUFFIXES, *GATAN_SUFFIXES, *HDF5_SUFFIXES),
)

MAKERS_RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".erf", ".fff", ".gpr", ".iiq", ".kdc"),
    *(".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2"),
    *(".srf", ".srw", ".x3f"),
)
VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".avifs", ".heics", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv", ".3g2", ".asf", ".dv", ".f4v", ".flv"),
    *(".264", ".265", ".h264", ".h265", ".hevc", ".m2t", ".m2v", ".mxf", ".ogv", ".ts", ".vob"),
)
_INSTRUMENT_SUFFIXES = (
    *(".dcm", ".eer", ".emd", ".ims", ".lof", ".lsm", ".ndpi", ".nii", ".nii.gz"),
    *(".oib", ".oir", ".stk", ".svs", ".vsi", ".zvi"),
)
_OTHER_SUFFIXES = (
    *(".dds", ".dpx", ".exr", ".hdr", ".jxl", ".jxr", ".pam", ".pcx", ".pfm", ".psd", ".qoi"),
    *(".raw", ".sgi", ".svg", ".tga", ".xcf"),
)
_REMEDIES = {
    MAKERS_RAW_SUFFIXES: "it is a camera maker's own raw file. Convert it to DNG",
    VIDEO_SUFFIXES: (
        "it is a video, and videos are only supported for classification. "
        "Save its frames as a TIFF stack, or as images"
    ),
    MICROSCOPE_SUFFIXES: (
        "it is in an instrument's format, which is only supported for restoration and denoising. "
        "Export it as TIFF"
    ),
    (".fits.gz", ".fit.gz", ".mrc.gz", ".map.gz"): "it is compressed with gzip. Unpack it",
    _INSTRUMENT_SUFFIXES: "it is in an unsupported instrument format. Export it as TIFF",
    _OTHER_SUFFIXES: "its format is not supported. Convert it to PNG or TIFF",
}
UNREAD_SUFFIXES = tuple(suffix for suffixes in _REMEDIES for suffix in suffixes)


def is_microscope_file(path: str) -> bool:
    """Return whether `path` has the suffix of a supported instrument format, such as CZI."""
    return Path(path).suffix.lower() in MICROSCOPE_SUFFIXES


def why_unread(path: str) -> str:
    """Return the reason why a file's format cannot be read and what to do, for an error message."""
    for suffixes, remedy in _REMEDIES.items():
        if path.lower().endswith(suffixes):
            return f"{remedy}, or remove it."
    return (
        "it is not a PNG, TIFF, JPEG, HEIC, AVIF, WebP, BMP, GIF, JPEG 2000, PNM, DNG or .npy "
        "image. Convert or remove it."
    )
