/* The makers of RDMA cards that Berth treats in a way of their own. */
#pragma once

enum pci_vendor {
    VENDOR_NONE = 0, /* a device in software, such as Soft-RoCE */
    VENDOR_BROADCOM = 0x14e4,
    VENDOR_INTEL = 0x8086,
};
