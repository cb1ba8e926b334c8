/* The rules for what is handed to Kubernetes, so that it is refused here, with its line. */
#pragma once

#include "control-plane/config/schema.h"

rule_reader read_kubernetes; /* the top-level section */
rule_reader read_image;
rule_reader read_dns_label;
rule_reader read_object_name;
rule_reader read_node_selector;
rule_reader read_pod_labels;
rule_reader read_toleration;
