#pragma once

#include "node/survey.hpp"

// Which GPUs a loading command runs on.
namespace gpuinfo::load {

// Adds what a survey has to read before its GPUs can be loaded.
node::Topics with_load_topics(node::Topics topics);

// The whole GPUs and MIG instances to load, and the selected ones that cannot be loaded, each with its problem. Throws
// if there are none.
node::Node choose_targets(node::Node node, const node::Selection& selection);

// Surveys the node, then calls choose_targets.
node::Node find_targets(const node::Scope& scope);

}  // namespace gpuinfo::load
