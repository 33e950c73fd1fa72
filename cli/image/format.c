#include "cli/image/format.h"

#include <ctype.h>
#include <string.h>

#include "common/macros.h"

#define UNPACK "unpack it, also through a pipe with `--file - --size SIZE`"
#define EXTRACT "extract the disk from it"
#define RESTORE "restore it to a raw image with the program that made it"
#define DECRYPT "decrypt it"
#define FLATTEN "if you trust it, make one file of it with `qemu-img convert`"
#define DOWNLOAD "check the file's name, or its download"

#define MAGIC(offset, bytes) offset, sizeof(bytes) - 1, bytes
#define READ(name, driver, suffix) (&(const struct format){name, driver, suffix, NULL})
#define REFUSED(name, remedy) (&(const struct format){name, NULL, NULL, remedy})

enum {
    SECTOR_BYTES = 512,
    QCOW2_DATA_FILE = 1 << 2,
    VHD_FIXED = 2,
    VHD_DIFFERENCING = 4,
};

static bool has_data_file(const uint8_t *head)
{
    return big_endian(head + 4, 4) >= 3 && big_endian(head + 72, 8) & QCOW2_DATA_FILE;
}

/* For a VMDK without a capacity, qemu follows the descriptor inside it, which names other files. */
static bool has_no_capacity(const uint8_t *head)
{
    return big_endian(head + 12, 8) == 0;
}

/* qemu would read a differencing VHD as if its parent were all zeros. */
static bool is_differencing(const uint8_t *head)
{
    return big_endian(head + 60, 4) == VHD_DIFFERENCING;
}

/* A skippable frame of zstd or LZ4 has one of 16 magic numbers, which differ only in the low half
 * of the first byte. */
static bool is_skippable_frame(const uint8_t *head)
{
    return head[0] >> 4 == 5;
}

/* The first signature that matches counts. None is shorter than 3 bytes, since the random bytes of
 * an encrypted disk would match a shorter one too often. */
static const struct signature {
    size_t offset, length;
    const char *magic;
    const struct format *format;
    bool (*condition)(const uint8_t *head); /* or NULL */
} signatures[] = {
    {MAGIC(0, "QFI\xfb\0\0\0\1"), .format = READ("qcow", "qcow", ".qcow")},
    {MAGIC(0, "QFI\xfb"), REFUSED("qcow2 with its data in another file", FLATTEN), has_data_file},
    {MAGIC(0, "QFI\xfb"), .format = READ("qcow2", "qcow2", ".qcow2")},
    {MAGIC(0, "QED\0"), .format = READ("QED", "qed", ".qed")},
    {MAGIC(0, "KDMV"), REFUSED("VMDK with its data in other files", FLATTEN), has_no_capacity},
    {MAGIC(0, "KDMV"), .format = READ("VMDK", "vmdk", ".vmdk")},
    {MAGIC(0, "COWD"), .format = REFUSED("a part of a VMDK", FLATTEN)},
    {MAGIC(0, "\xbe\xba\xfe\xca\0\0\0\0"), .format = REFUSED("a part of a VMDK", FLATTEN)},
    {MAGIC(0, "vhdxfile"), .format = READ("VHDX", "vhdx", ".vhdx")},
    {MAGIC(0, "conectix"), REFUSED("a differencing VHD", "merge it with its parent"),
     is_differencing},
    {MAGIC(0, "conectix"), .format = READ("VHD", "vpc", ".vhd")},
    {MAGIC(64, "\x7f\x10\xda\xbe"), .format = READ("VDI", "vdi", ".vdi")},
    {MAGIC(0, "WithoutFreeSpace"), .format = READ("Parallels", "parallels", ".hds")},
    {MAGIC(0, "WithouFreSpacExt"), .format = READ("Parallels", "parallels", ".hds")},
    {MAGIC(0, "Bochs Virtual HD Image"), .format = READ("Bochs", "bochs", ".bochs")},
    {MAGIC(0, "#!/bin/sh\n#V2.0 Format\n"), .format = READ("cloop", "cloop", ".cloop")},

    {MAGIC(0, "\x1f\x8b\x08"), .format = REFUSED("gzip", UNPACK)},
    {MAGIC(0, "\x1f\x9d\x90"), .format = REFUSED("the output of compress", UNPACK)},
    {MAGIC(0, "\3757zXZ"), .format = REFUSED("xz", UNPACK)},
    {MAGIC(0, "\x5d\0\0"), .format = REFUSED("lzma", UNPACK)},
    {MAGIC(0, "LZIP"), .format = REFUSED("lzip", UNPACK)},
    {MAGIC(0, "LRZI"), .format = REFUSED("lrzip", UNPACK)},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), .format = REFUSED("zstd", UNPACK)},
    {MAGIC(1, "\x2a\x4d\x18"), REFUSED("zstd", UNPACK), is_skippable_frame},
    {MAGIC(0, "\x04\x22\x4d\x18"), .format = REFUSED("lz4", UNPACK)},
    {MAGIC(0, "\x02\x21\x4c\x18"), .format = REFUSED("lz4", UNPACK)},
    {MAGIC(0, "\x89LZO\0"), .format = REFUSED("lzop", UNPACK)},
    {MAGIC(4, "1AY&SY"), .format = REFUSED("bzip2", UNPACK)},
    {MAGIC(0, "BZ3v1"), .format = REFUSED("bzip3", UNPACK)},
    {MAGIC(4, "sNaPpY"), .format = REFUSED("snappy", UNPACK)},

    {MAGIC(0, "PK\3\4"), .format = REFUSED("zip", EXTRACT)},
    {MAGIC(0, "PK\7\10"), .format = REFUSED("zip", EXTRACT)},
    {MAGIC(257, "ustar"), .format = REFUSED("tar or OVA", EXTRACT)},
    {MAGIC(0, "7z\xbc\xaf\x27\x1c"), .format = REFUSED("7z", EXTRACT)},
    {MAGIC(0, "Rar!\x1a\x07"), .format = REFUSED("RAR", EXTRACT)},
    {MAGIC(0, "07070"), .format = REFUSED("cpio", EXTRACT)},
    {MAGIC(0, "!<arch>\n"), .format = REFUSED("ar", EXTRACT)},
    {MAGIC(0, "MSCF\0\0\0\0"), .format = REFUSED("a cabinet", EXTRACT)},
    {MAGIC(0, "VMA\0"), .format = REFUSED("a Proxmox backup", EXTRACT)},

    {MAGIC(0, "MSWIM\0\0\0"), .format = REFUSED("WIM", RESTORE)},
    {MAGIC(0, "\x3a\xff\x26\xed"), .format = REFUSED("an Android sparse image", RESTORE)},
    {MAGIC(0, "EVF\t\r\n\xff"), .format = REFUSED("EWF", RESTORE)},
    {MAGIC(0, "partclone-image"), .format = REFUSED("a partclone image", RESTORE)},
    {MAGIC(0, "\0ntfsclone-image"), .format = REFUSED("an ntfsclone image", RESTORE)},
    {MAGIC(0, "rbd image v2\n"), .format = REFUSED("an RBD export of format 2", RESTORE)},
    {MAGIC(0, "rbd diff v"), .format = REFUSED("an RBD diff", RESTORE)},
    {MAGIC(0, "btrfs-stream\0"), .format = REFUSED("a btrfs send stream", RESTORE)},
    {MAGIC(8, "\xac\xcb\xba\xf5\2\0\0\0"), .format = REFUSED("a ZFS send stream", RESTORE)},

    {MAGIC(0, "Salted__"), .format = REFUSED("the output of openssl enc", DECRYPT)},
    {MAGIC(0, "age-encryption.org/"), .format = REFUSED("the output of age", DECRYPT)},
    {MAGIC(0, "\177ELF"), .format = REFUSED("a program", DOWNLOAD)},
    {MAGIC(0, "<!DOCTYPE "), .format = REFUSED("text", DOWNLOAD)},
    {MAGIC(0, "<!doctype "), .format = REFUSED("text", DOWNLOAD)},
    {MAGIC(0, "<html"), .format = REFUSED("text", DOWNLOAD)},
    {MAGIC(0, "<?xml "), .format = REFUSED("text", DOWNLOAD)},
    {MAGIC(0, "%PDF-"), .format = REFUSED("PDF", DOWNLOAD)},
};

static const struct format *const fixed_vhd = READ("VHD", "vpc", ".vhd");
static const struct format *const misfit_vhd =
    REFUSED("a VHD whose footer does not fit its size", DOWNLOAD);
static const struct format *const dmg = READ("DMG", "dmg", ".dmg");
static const struct format *const descriptor =
    REFUSED("VMDK with its data in other files", FLATTEN);
static const struct format *const text = REFUSED("text", DOWNLOAD);

static bool begins_with(const uint8_t *bytes, const char *start)
{
    return memcmp(bytes, start, strlen(start)) == 0;
}

static const struct format *recognise_tail(const struct file_ends *ends)
{
    const uint8_t *tail = ends->tail;

    if (begins_with(tail, "koly") && big_endian(tail + 8, 4) == FORMAT_TAIL_BYTES)
        return dmg;
    if (!begins_with(tail, "conectix") || begins_with(ends->head, "conectix"))
        return NULL;
    bool fits = big_endian(tail + 48, 8) == ends->size_bytes - FORMAT_TAIL_BYTES;
    return fits && big_endian(tail + 60, 4) == VHD_FIXED ? fixed_vhd : misfit_vhd;
}

static const struct format *recognise_head(const uint8_t *head)
{
    for (const struct signature *s = signatures; s < signatures + ARRAY_COUNT(signatures); s++) {
        if (memcmp(head + s->offset, s->magic, s->length) == 0 &&
            (!s->condition || s->condition(head)))
            return s->format;
    }
    return NULL;
}

/* Recognises a text file, such as a web server's error page or a list of checksums. A disk that has
 * been filled with text differs in having whole sectors. An image's descriptor is text that may be
 * padded with zeros. */
static const struct format *recognise_text(const struct file_ends *ends)
{
    const char *head = (const char *)ends->head;
    size_t length = strnlen(head, FORMAT_HEAD_BYTES);

    if (begins_with(ends->head, "\xff\xfe") && ends->size_bytes % SECTOR_BYTES)
        return text; /* UTF-16 */
    for (size_t i = 0; i < length; i++) {
        if (ends->head[i] < ' ' && !isspace(ends->head[i]) && ends->head[i] != '\033')
            return NULL;
    }
    if (memmem(head, length, "createType", strlen("createType")) ||
        begins_with(ends->head, "# Disk DescriptorFile"))
        return descriptor;
    bool is_all_text = length == MIN(ends->size_bytes, FORMAT_HEAD_BYTES);
    bool has_words = memchr(head, ' ', length) || memchr(head, '\n', length) ||
                     memchr(head, '"', length) || memchr(head, '<', length);
    return is_all_text && has_words && ends->size_bytes % SECTOR_BYTES ? text : NULL;
}

/* A match of the tail wins, since a VHD or DMG begins with its disk's data, perhaps compressed,
 * which can look like anything. */
const struct format *format_recognise(const struct file_ends *ends)
{
    const struct format *by_head = recognise_head(ends->head), *by_tail = recognise_tail(ends);

    /* An archive or a qcow2 may end with a part of the VHD or DMG that it holds. */
    if (by_head && (by_tail == misfit_vhd || (by_tail == dmg && by_head->driver)))
        return by_head;
    return by_tail ?: by_head ?: recognise_text(ends);
}

bool format_is_suffix(const char *suffix)
{
    static const char *const suffixes[] = {
        /* Images */
        ".qcow", ".qcow2", ".qed", ".vmdk", ".vhd", ".vpc", ".avhd", ".vhdx", ".avhdx", ".vdi",
        ".hds", ".dmg", ".bochs", ".cloop", ".wim", ".esd", ".simg", ".e01",
        /* Compressed or encrypted */
        ".gz", ".z", ".xz", ".lzma", ".lz", ".lrz", ".zst", ".zstd", ".lz4", ".lzo", ".bz2", ".bz3",
        ".sz", ".br", ".gpg", ".pgp", ".age",
        /* Archives */
        ".tar", ".tgz", ".txz", ".tzst", ".tbz", ".tbz2", ".ova", ".xva", ".box", ".zip", ".7z",
        ".rar", ".cpio", ".cab", ".vma"};

    for (size_t i = 0; i < ARRAY_COUNT(suffixes); i++) {
        if (strcasecmp(suffix, suffixes[i]) == 0)
            return true;
    }
    return false;
}
