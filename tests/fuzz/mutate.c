/*
 * Most changes to the bytes of JSON only break its syntax, and so test jansson and not us. Half of
 * the time, this changes one value in the JSON that ends a line instead.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

static const char odd_values[] =
    "[null, true, false, 0, 1, -1, 255, 256, 0.5, -0.0, 1e308, 2147483648, 4294967296,"
    " 9223372036854775807, -9223372036854775808, \"\", \"a\\u0000b\", \"\\u00e9\\n\", \"..\","
    " \"%s%n\", [], {}, [null], [\"\"], {\"\": \"\"}]";

static size_t choose(unsigned *seed, size_t count)
{
    return (size_t)rand_r(seed) % count;
}

/* Every place in the value, as [container, key or position]. */
static json_t *places_in(json_t *root)
{
    json_t *places = json_array();
    SCOPED(json_drop) json_t *queue = json_pack("[O]", root);
    const char *key = NULL;
    json_t *value = NULL;
    size_t position = 0;

    for (size_t next = 0; next < json_array_size(queue); next++) {
        json_t *container = json_array_get(queue, next);
        json_object_foreach (container, key, value) {
            json_array_append_new(places, json_pack("[Os]", container, key));
            json_array_append(queue, value);
        }
        json_array_foreach (container, position, value) {
            json_array_append_new(places, json_pack("[OI]", container, (json_int_t)position));
            json_array_append(queue, value);
        }
    }
    return places;
}

static json_t *any_of(unsigned *seed, const json_t *array)
{
    return json_array_get(array, choose(seed, json_array_size(array)));
}

/* A new value: an odd one, or a copy of one from elsewhere in the same JSON. */
static json_t *replacement(unsigned *seed, const json_t *places)
{
    SCOPED(json_drop) json_t *odd = json_loads(odd_values, JSON_ALLOW_NUL, NULL);
    const json_t *place = any_of(seed, places);
    const json_t *container = json_array_get(place, 0);
    const json_t *at = json_array_get(place, 1);

    if (choose(seed, 3) > 0)
        return json_incref(any_of(seed, odd));
    if (json_is_object(container))
        return json_deep_copy(json_object_get(container, json_string_value(at)));
    return json_deep_copy(json_array_get(container, (size_t)json_integer_value(at)));
}

static void change_one_value(unsigned *seed, json_t *root)
{
    SCOPED(json_drop) json_t *places = places_in(root);
    if (json_array_size(places) == 0)
        return;
    const json_t *place = any_of(seed, places);
    json_t *container = json_array_get(place, 0);
    const char *key = json_string_value(json_array_get(place, 1));
    size_t position = (size_t)json_integer_value(json_array_get(place, 1));
    bool removes = choose(seed, 4) == 0;

    if (key != NULL && removes)
        json_object_del(container, key);
    else if (key != NULL)
        json_object_set_new(container, key, replacement(seed, places));
    else if (removes)
        json_array_remove(container, position);
    else
        json_array_set_new(container, position, replacement(seed, places));
}

/* False if the line that was chosen does not end in an object. */
static bool change_a_line(unsigned *seed, struct span input, struct buffer *out)
{
    SCOPED(json_drop) json_t *root = NULL;
    size_t start = choose(seed, input.size);

    while (start > 0 && input.data[start - 1] != '\n')
        start--;
    while (start < input.size && input.data[start] != '{')
        start++;
    buffer_append(out, span_take(&input, start));
    if (failed(json_read(fuzz_take_line(&input), JSON_DEPTH_MAX, &root)))
        return false;
    change_one_value(seed, root);
    json_write(out, root);
    buffer_append(out, span_of_text("\n"));
    buffer_append(out, input);
    return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    SCOPED(buffer_drop) struct buffer out = {0};

    if (size == 0 || choose(&seed, 2) == 0 || !change_a_line(&seed, span_of(data, size), &out) ||
        out.size > capacity)
        return LLVMFuzzerMutate(data, size, capacity);
    memcpy(data, buffer_span(&out).data, out.size);
    return out.size;
}
