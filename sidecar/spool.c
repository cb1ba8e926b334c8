#include "sidecar/spool.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_MAX (64 * KIB)

struct block {
    struct block *next;
    uint64_t offset;
    size_t size;
    size_t capacity;
    uint8_t bytes[];
};

/* Blocks grow with the spool, so a short one wastes little and a long one has few. */
static void add_block(struct spool *spool, size_t wanted)
{
    size_t capacity = size_min(wanted + spool_size(spool), BLOCK_MAX);
    struct block *block = allocate(sizeof(*block) + capacity);

    block->offset = spool->end;
    block->capacity = capacity;
    if (spool->last != NULL)
        spool->last->next = block;
    else
        spool->first = block;
    spool->last = block;
}

void spool_append(struct spool *spool, struct span bytes)
{
    while (bytes.size > 0) {
        if (spool->last == NULL || spool->last->size == spool->last->capacity)
            add_block(spool, bytes.size);
        struct block *block = spool->last;
        struct span piece = span_take(&bytes, block->capacity - block->size);
        memcpy(&block->bytes[block->size], piece.data, piece.size);
        block->size += piece.size;
        spool->end += piece.size;
    }
}

struct span spool_read(const struct spool *spool, uint64_t offset)
{
    REQUIRE(offset >= spool->start);
    for (const struct block *block = spool->first; block != NULL; block = block->next) {
        if (offset < block->offset + block->size) {
            struct span bytes = span_of(block->bytes, block->size);
            span_take(&bytes, (size_t)(offset - block->offset));
            return bytes;
        }
    }
    return span_of_text("");
}

void spool_discard(struct spool *spool, uint64_t offset)
{
    REQUIRE(offset >= spool->start && offset <= spool->end);
    spool->start = offset;
    while (spool->first != NULL && spool->first->offset + spool->first->size <= offset) {
        struct block *spent = spool->first;
        spool->first = spent->next;
        free(spent);
    }
    if (spool->first == NULL)
        spool->last = NULL;
}
