/* What a compute host and a storage node agree on in an RNBD session's name. */
#pragma once

/* After the credential, it asks for fused reads. It is not signed, since it is the client's to know
 * whether its kernel can take them, and a wrong choice harms no other. */
#define SESSION_NAME_FUSED_SUFFIX "-fused"
