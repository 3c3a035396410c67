#pragma once

#include "core/check_id.hpp"

// Checks of compare.
namespace gpuinfo::checks {

inline const CheckId compare_regression{{
    .id = "compare.regression",
    .section = Section::compare,
    .rule = "Fails if the latest run is worse than earlier runs. Warns if corrected errors rose, if a run in between "
            "was worse, or if a worse figure was measured beside a job.",
}};

inline const CheckId compare_missing{{
    .id = "compare.missing",
    .section = Section::compare,
    .rule = "Fails if a GPU is missing. Incomplete if a figure is missing.",
}};

inline const CheckId compare_status{{
    .id = "compare.status",
    .section = Section::compare,
    .rule = "Takes the status of the latest run, or the worst status in a fleet",
}};

inline const CheckId compare_outliers{{
    .id = "compare.outliers",
    .section = Section::compare,
    .rule = "Warn of GPUs whose figures, or whose versions, stand out from the rest of the fleet",
}};
inline const CheckId compare_versions = declare_like(compare_outliers, "compare.versions");

inline const CheckId compare_skipped_files{{
    .id = "compare.skipped_files",
    .section = Section::compare,
    .rule = "Names the files of a folder that were not read",
}};

inline const CheckId compare_stray_text{{
    .id = "compare.stray_text",
    .section = Section::compare,
    .rule = "Warns if the input has text that is not a report. Fails if that text comes from a failed run, and is "
            "incomplete if it is a fragment of any other report.",
}};

}  // namespace gpuinfo::checks
