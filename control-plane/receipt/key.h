/* The Ed25519 key that signs receipts. */
#pragma once

#include <openssl/evp.h>

#include "control-plane/common/problem.h"

struct receipt_key {
    EVP_PKEY *key;
    char *public_pem;
};

/* It is made once and kept in the state folder, so that it outlasts a change of signing key. */
RESULT receipt_key_load(const char *state_dir, struct receipt_key *key, struct problem *problem);

/* Only the public half, from a PEM file. */
RESULT receipt_key_load_public(const char *path, struct receipt_key *key);

void receipt_key_drop(struct receipt_key *key);
