/* A node's attributes. Converters read them through the functions of convert.h, which attributes.c also defines. */
#ifndef MIAI_FORMATS_ONNX_ATTRIBUTES_H
#define MIAI_FORMATS_ONNX_ATTRIBUTES_H

#include "core/formats/onnx/reader.h"

/* ONNX's codes. */
typedef enum attribute_kind {
    ATTRIBUTE_REAL = 1,
    ATTRIBUTE_INTEGER = 2,
    ATTRIBUTE_TEXT = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_REALS = 6,
    ATTRIBUTE_INTEGERS = 7,
    ATTRIBUTE_TEXTS = 8,
    ATTRIBUTE_SPARSE = 11,
    ATTRIBUTE_TYPE = 13
} attribute_kind;

/* Fills in the site's list, with the values that the call of a function gives. */
void site_bind_attributes(onnx_site *site);

/* Finds an attribute and marks it as read. NULL if it is absent. */
const Pb__Attribute *site_attribute(const onnx_site *site, const char *name, attribute_kind kind);
void site_refuse_unread(const onnx_site *site);

#endif
